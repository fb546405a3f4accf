"""The review page loses no work, and shows what the tracker saw."""

import csv
import json
import shutil
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from helpers import close
from playwright.sync_api import expect
from serving import (
    STREET,
    draw,
    edited,
    go,
    in_process,
    mark_absent,
    opened,
    press,
    served,
    settled,
    state_of,
    status,
    street,
)

from pura.cli.main import main
from pura.footage.outputs import Outputs
from pura.media.images import read_image

pytestmark = pytest.mark.slow
NEW = *STREET, "--results_dir", "out"


def typed(box):
    return ",".join(map(str, box))


def saved_rows():
    return Path("out/tracks.csv").read_text().splitlines()[1:]


def export(page, address):
    """Exports, whatever the tracker has made of the frames."""
    page.request.post(f"{address}export")
    status(opened(page, address)).to_contain_text("Exported to")


def test_an_export_replaces_only_what_an_export_wrote(pages):
    labels = street(4)
    with in_process(*NEW) as address:
        page = opened(pages(), address)
        draw(page, labels[0])
        export(page, address)
        shutil.copytree("out/sequences/visible_1", "out/sequences/visible_2024")
        Path("out/sequences/visible_1/notes.txt").write_text("mine")
        mark_absent(page, 4, 4)
        export(page, address)
    assert np.loadtxt("out/sequences/visible_2024/groundtruth.txt", delimiter=",")[3].all()
    assert not np.loadtxt("out/sequences/visible_1/groundtruth.txt", delimiter=",")[3].any()
    assert Path("out/sequences/visible_1/notes.txt").exists()


def test_a_nudge_leaves_the_old_boxes_and_undo_brings_them_back(pages, pura_command, monkeypatch):
    pura_command("track", *NEW, "--config", "tiny", "--box", typed(street(20)[0]))
    before = saved_rows()
    monkeypatch.setattr("pura.review.tracking.StretchTracker.track_all", lambda tracker: False)  # as after Stop
    with in_process("out") as address:
        page = opened(pages(), address)
        go(page, 5)
        edited(page, page.keyboard.press, "l")
        press(page, "Save", "Some frames are not tracked yet")
        assert saved_rows()[5:] == before[5:]
        edited(page, page.keyboard.press, "Control+z")
        assert not state_of(page)["untracked"]
        press(page, "Save", "Saved in")
    assert saved_rows() == before


def test_the_page_the_overlay_the_events_and_the_export_agree(pages, pura_command):
    """Deep thermal begins two frames late, zooms alone at 21, gets a hot patch at 26, and is frozen from 36 to 50."""
    labels = street(100)[:60]  # the street goes dark after these
    for path in [*sorted(Path("street/visible").iterdir())[60:], *sorted(Path("street/infrared").iterdir())[60:]]:
        path.unlink()
    zoom = cv2.getRotationMatrix2D((130, 150), 0, 2)
    frames = []
    for number, path in enumerate(sorted(Path("street/infrared").iterdir()), 1):
        deep = 7000 + 2 * cv2.imread(str(path), 0).astype(np.uint16)
        deep = cv2.warpAffine(deep, zoom, (320, 240)) if number > 20 else deep
        if number > 25:
            deep[:30, :40] = 40000
        frames.append(frames[-1] if 35 < number <= 50 else deep)
    np.save("thermal.npy", frames[2:])
    footage = "--visible", "street/visible", "--thermal", "thermal.npy", "--offset", 0.08, "--align", "off"
    pura_command("track", *footage, "--config", "tiny", "--box", typed(labels[0]), "--results_dir", "out")
    with av.open("out/overlay.mp4") as video:
        overlay = [frame.to_ndarray(format="gray") for frame in video.decode(video=0)]
    events = [
        [int(row["frame"]), row["stream"], row["event"]]
        for row in csv.DictReader(Path("out/events.csv").read_text().splitlines())
    ]
    assert [event for _, _, event in events] == ["zoom", "frozen", "resumed"]
    with in_process("out") as address:
        page = opened(pages(), address)
        assert state_of(page)["events"] == events
        export(page, address)
        for frame in (10, 30, 47, 56):
            shown = cv2.imdecode(np.frombuffer(page.request.get(f"{address}exact/{frame}").body(), np.uint8), 0)
            exported = read_image(Path(f"out/sequences/visible_1/infrared/{frame:06d}.jpg"))[..., 0]
            expected = cv2.resize(overlay[frame - 1], (640, 240))[:, 320:].astype(int)
            assert np.median(np.abs(exported - expected)) < 4
            assert np.median(np.abs(shown[:, 320:] - expected)) < 20  # the overlay's contrast follows slowly
            assert (exported.std() > 15) == (frame != 47)
            if frame != 47:
                assert np.corrcoef(shown[:, 320:].ravel(), exported.ravel())[0, 1] > 0.9


def test_a_frame_is_doubtful_where_one_stream_misses_the_target(pages):
    labels = street(12)
    for path in sorted(Path("street/infrared").iterdir())[7:9]:
        image = cv2.imread(str(path))
        image[115:205, :140] = np.median(image[115:205, :140])
        cv2.imwrite(str(path), image)
    Path("boxes.csv").write_text(
        "\n".join(["frame,x,y,w,h", *(f"{at},{typed(box)}" for at, box in enumerate(labels, 1))])
    )
    assert main(["track", *NEW, "--boxes", "boxes.csv"]) == 0
    with in_process("out") as address:
        page = opened(pages(), address)
        expect(page.locator("#streams")).to_contain_text("without aligning")
        page.keyboard.press("d")
        expect(page.locator("body")).to_have_attribute("data-frame", "8")
        status(page).to_contain_text("in one stream only")


def test_a_box_around_a_second_object_is_a_new_target(pages):
    labels = street(4)
    with in_process(*NEW) as address:
        page = opened(pages(), address)
        first = draw(page, labels[0])["1"]
        targets = draw(page, [200, 30, 40, 40])
        assert list(targets) == ["1", "2"]
        assert targets["1"] == first


@pytest.mark.parametrize("stopped_in", [(Outputs, "add"), ("pura.footage.tracking._before_first_prompts",)])
def test_every_given_box_is_recorded_when_a_run_is_stopped(pages, monkeypatch, stopped_in):
    def stop(*arguments):
        if len(stopped_in) == 1 or arguments[1] == 3:
            raise KeyboardInterrupt
        usual(*arguments)

    labels, usual = street(12), Outputs.add
    with monkeypatch.context() as patch:
        patch.setattr(*stopped_in, stop)
        assert main(["track", *NEW, "--config", "tiny", "--box", f"{typed(labels[10])}@0.4", "--backward"]) == 130
    with in_process("out") as address:
        page = opened(pages(), address)
        assert state_of(page)["targets"]["1"]["boxes"] == {"11": labels[10].tolist()}
        press(page, "Save", "Saved in")
    assert len(saved_rows()) == 12


@pytest.mark.parametrize("paths", [(), ("--visible", "moved/street/visible", "--thermal", "moved/street/infrared")])
def test_a_project_that_has_moved_keeps_its_settings(pages, pura_command, paths):
    pura_command("track", *NEW, "--config", "tiny", "--box", typed(street(8)[0]), "--offset", 0.08)
    count = len(saved_rows())
    Path("moved").mkdir()
    Path("street").rename("moved/street")
    folder = "out" if paths else Path("out").rename("moved/out")
    with in_process(folder, *paths) as address:
        footage = opened(pages(), address).request.get(f"{address}footage").json()
        assert (footage["offset"], footage["last"]) == (0.08, count)


def test_another_offset_is_refused(pura_command):
    pura_command("track", *NEW, "--config", "tiny", "--box", typed(street(3)[0]))
    pura_command("review", "out", "--offset", 0.5, fails="--offset differs")


def test_undo_leaves_the_frames_that_another_tab_has_marked(pages):
    labels = street(8)
    with in_process(*NEW) as address:
        first = opened(pages(), address)
        draw(first, labels[0])
        second = opened(pages(), address)
        mark_absent(first, 3, 5)
        go(second, 7)
        second.keyboard.press("a")
        go(second, 4)
        edited(second, second.keyboard.press, "a")
        assert edited(first, first.keyboard.press, "Control+z")["1"]["absent"] == [[4, 7]]


def test_pick_with_overwrite_opens_an_empty_page(pages):
    labels = street(3)
    with in_process(*NEW) as address:
        draw(opened(pages(), address), labels[0])
    with served(*NEW, "--overwrite", command=("track", "--pick")) as address:
        assert state_of(opened(pages(), address))["targets"] == {}


def test_a_save_always_leaves_the_files_as_the_page_is(pages):
    labels = street(3)
    with in_process(*NEW) as address:
        page = opened(pages(), address)
        draw(page, labels[0])
        press(page, "Save", "Saved in")
        Path("out/tracks.csv").unlink()
        press(page, "Save •", "Saved in")
        settled(page)
        close(len(saved_rows()), 3)
        assert edited(page, page.keyboard.press, "Shift+Delete") == {}
        press(page, "Save •", "Saved in")
        settled(page)
    assert saved_rows() == []
    assert json.loads(Path("out/track.json").read_text())["marks"] == []
