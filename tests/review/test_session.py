"""A review's edits and rows, without a browser."""

import json
import random
import shutil
import sys
import urllib.request
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, close
from serving import served

from pura.review import storage
from pura.review.edits import Edits, SetAbsent, SetBox
from pura.review.tracks import Tracks
from pura.tracker.target import Result

RELEASED = ROOT / "tests" / "released"
HERE, THERE = [10, 10, 20, 20], [90, 90, 20, 20]


def with_keyframes(tracks, boxes):
    tracks.replace_edits(Edits(targets={1: {"boxes": boxes}}))
    return tracks


def track(tracks, stretch, result_at):
    """Returns the frames that it was asked for."""
    step = -1 if stretch.is_backward else 1
    frames = [tracks.next_frame(stretch)]
    while tracks.add(stretch, frames[-1], result_at(frames[-1])):
        frames.append(frames[-1] + step)
    return frames


def test_an_edit_costs_only_the_stretches_that_it_touches():
    def edit(*frames):
        left = with_keyframes(tracks, dict.fromkeys(frames, HERE)).untracked()
        asked = [track(tracks, stretch, lambda frame: Result(HERE)) for stretch in left]
        return [(frames[0], frames[-1]) for frames in asked]

    tracks = Tracks(1, 30)
    assert edit(5) == [(6, 30), (4, 1)]
    assert edit(5, 20) == [(21, 30), (19, 19)]
    assert edit(5, 10, 20) == [(11, 19), (9, 9), (19, 19)]
    assert edit(5, 20) == []


def test_a_later_edit_lets_a_running_stretch_keep_its_frames():
    tracks = with_keyframes(Tracks(1, 30), {1: HERE})
    (running,) = tracks.untracked()
    assert all(tracks.add(running, frame, Result(HERE)) for frame in range(2, 10))
    with_keyframes(tracks, {1: HERE, 12: HERE})
    assert [tracks.add(running, frame, Result(HERE)) for frame in (10, 11)] == [True, False]
    assert [(stretch.first, stretch.is_backward) for stretch in tracks.untracked()] == [(12, False), (2, True)]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("meets", [True, False])
def test_a_correction_replaces_the_frames_since_the_track_strayed(meets, order):
    tracks = with_keyframes(Tracks(1, 20), {1: HERE, 20: HERE})
    forward, backward = tracks.untracked()
    results = {
        forward: lambda frame: Result(HERE, 0.9) if frame < 12 else Result(THERE, 0.6),
        backward: lambda frame: Result(HERE, 0.9) if frame >= 12 or meets else Result(THERE, 0.3),
    }
    for stretch in [forward, backward][::order]:
        track(tracks, stretch, results[stretch])
    assert (tracks.rows(1)[1:, :4] == HERE).all()
    assert not tracks.untracked()


def random_operation(rng, targets):
    target, frame = rng.choice([None, *targets]), rng.randint(1, 6)
    if target is None or rng.random() < 0.5:
        return SetBox(target=target, frame=frame, box=(rng.randint(0, 99), 9, 30, 30))
    if rng.random() < 0.5:
        return SetBox(target=target, frame=frame, box=None)
    return SetAbsent(target=target, first=frame, last=rng.randint(frame, 6), absent=rng.random() < 0.7)


@pytest.mark.parametrize("seed", range(30))
def test_undoing_every_edit_goes_back_through_every_state(seed):
    rng, edits, history = random.Random(seed), Edits(), []
    for _ in range(25):
        before = edits.model_dump()["targets"]
        history.append((before, edits.apply([random_operation(rng, edits.targets)]).undo))
    for before, undo in reversed(history):
        edits.apply(undo)
        assert edits.model_dump()["targets"] == before


@pytest.mark.parametrize("seed", range(30))
def test_no_edit_undo_stop_or_restart_loses_a_row(seed):
    rng, tracks, histories = random.Random(seed), Tracks(1, 6), ([], [])
    for _ in range(40):
        before = {target: np.isfinite(tracks.rows(target)[:, 0]) for target in tracks.edits.targets}
        history, edits = rng.choice(histories), tracks.edits.model_copy(deep=True)
        if history and rng.random() < 0.3:
            edits.apply(history.pop())
        else:
            history.append(edits.apply([random_operation(rng, edits.targets)]).undo)
        tracks.replace_edits(edits)
        for stretch in tracks.untracked():
            while rng.random() < 0.7 and tracks.add(stretch, tracks.next_frame(stretch), Result(HERE)):
                pass
        if rng.random() < 0.2:
            storage.store(Path("review.npz"), tracks, {})
            storage.restore(Path("review.npz"), tracks := Tracks(1, 6))
        assert tracks.edits == edits
        for target in before.keys() & edits.targets.keys():
            assert np.isfinite(tracks.rows(target)[before[target], 0]).all()


def test_a_review_that_was_set_aside_is_never_replaced():
    for content in ("first", "second"):
        Path("review.npz").write_text(content)
        storage.set_aside(Path("review.npz"))
    assert [Path(name).read_text() for name in ("review.old.npz", "review.old2.npz")] == ["first", "second"]


def test_an_undo_leaves_a_keyframe_that_another_page_has_changed():
    edits = Edits()
    undo = edits.apply([SetBox(target=None, frame=1, box=HERE)]).undo
    edits.apply([SetBox(target=1, frame=1, box=THERE)])
    edits.apply(undo)
    assert list(edits.targets[1].boxes[1]) == THERE


@pytest.mark.slow
def test_random_edits_from_two_clients_survive_kills(tiny, generated):
    def send(address, body):
        with urllib.request.urlopen(f"{address}edits", json.dumps(body).encode()) as answer:
            return json.load(answer)

    rng, boxes, absent, last = random.Random(0), {}, set(), None
    known = [[], []]  # the targets as each client last saw them
    for start in range(3):
        with served("--visible", generated / "corner/visible", "--config", tiny, "--results_dir", "out") as address:
            if last:  # as from a client that never heard the answer
                send(address, last)
            for count in range(12):
                client = rng.randrange(2)
                operation = random_operation(rng, known[client])
                last = {"key": f"{start} {count}", "operations": [operation.model_dump()]}
                answer = send(address, last)
                known[client] = list(map(int, answer["targets"]))
                if isinstance(operation, SetBox):
                    place = answer["applied"]["target"], operation.frame
                    if operation.box and boxes.get(place) != list(operation.box):
                        absent.discard(place)
                    boxes[place] = operation.box and list(operation.box)
                else:
                    stretch = {(operation.target, frame) for frame in range(operation.first, operation.last + 1)}
                    absent = absent | stretch if operation.absent else absent - stretch
                boxes = {place: box for place, box in boxes.items() if box}
                absent = {place for place in absent if place[0] in {target for target, _ in boxes}}
    kept = Edits.model_validate(storage.stored_state(Path("out/review.npz"))["edits"]).targets
    assert {(target, frame): list(box) for target in kept for frame, box in kept[target].boxes.items()} == boxes
    stretches = [(target, range(first, last + 1)) for target in kept for first, last in kept[target].absent]
    assert {(target, frame) for target, frames in stretches for frame in frames} == absent


def test_the_second_releases_tracks_open():
    storage.read_results(folder := RELEASED / "v2/track", {}, tracks := Tracks(1, 4))
    close(tracks.rows(1)[1:, :5], np.loadtxt(folder / "boxes.txt"), 1e-4)
    assert tracks.edits.targets[1].boxes == {1: (40, 130, 20, 60)}
    assert not tracks.untracked()


def test_the_third_releases_review_and_record_open():
    folder = RELEASED / "v3/track"
    stored, saved = Tracks(1, 4), Tracks(1, 4)
    storage.restore(folder / "review.npz", stored)
    storage.read_results(folder, json.loads((folder / "track.json").read_text()), saved)
    for tracks in (stored, saved):
        assert tracks.edits.targets[1].boxes == {2: (40, 130, 20, 60)}
        assert not tracks.untracked()
        close(tracks.rows(1)[2:, :4], np.loadtxt(folder / "boxes.txt")[1:, :4], 0.01)
    assert stored.edits.targets[1].absent == [(4, 4)]


def test_the_fourth_releases_review_opens_with_what_it_saved():
    folder = RELEASED / "v4/track"
    storage.restore(folder / "review.npz", tracks := Tracks(1, 4))
    assert list(tracks.edits.targets[1].boxes) == [1, 3]
    assert tracks.edits.targets[1].absent == [(4, 4)]
    assert not tracks.untracked()
    close(tracks.rows(1)[1:, :5], np.loadtxt(folder / "boxes.txt"), 0.01)


def test_what_cannot_be_reviewed_is_named(pura_command, generated, monkeypatch):
    pura_command("review", "nowhere", fails="give --visible")
    pura_command("review", "--visible", "rtsp://127.0.0.1:1/a", fails="record the stream")
    Path("mot.txt").touch()
    pura_command(
        "review", "--visible", generated / "corner" / "visible", "--results_dir", ".", fails="would be replaced"
    )
    shutil.copytree(RELEASED / "v3/track", "out", ignore=shutil.ignore_patterns("review.npz"))
    record = json.loads(Path("out/track.json").read_text()) | {"tracker": {"outside": "mine:Tracker"}}
    Path("out/track.json").write_text(json.dumps(record))
    pura_command("review", "out", fails="give --tracker mine:Tracker")
    monkeypatch.setitem(sys.modules, "flask", None)
    pura_command("review", "nowhere", fails="pip install '.[review]'")
