"""Cameras that change mid-run, and targets that come later."""

import itertools
import json
from pathlib import Path

import cv2
import motmetrics
import numpy as np
import pytest
from helpers import close, lossless_video, reader

import pura
from pura.datasets.synthetic import generate
from pura.footage.masks import Mask
from pura.footage.prompts import Prompt, read_prompts
from pura.scoring.metrics import overlap
from pura.tracker.jumps import jump_between

VISIBLE, THERMAL, BOXES = map(np.array, zip(*itertools.islice(generate(110, seed=1), 2, 26), strict=True))
GREY, AT = THERMAL[..., 0], 10


@pytest.fixture(scope="module")
def small():
    return pura.load_tracker()


def watched(tracker, visible, thermal, box=BOXES[0], **options):
    """As the manual shows it. Returns the boxes, and the events by frame."""
    watch, boxes, events = pura.CameraWatch(**options), [box], []
    for index, pair in enumerate(zip(visible, thermal, strict=True)):
        seen = watch(*pair, [boxes[-1]])
        events += [(index, *event) for event in seen.events]
        if tracker and index:
            seen.tell(tracker, boxes[-1])
            boxes.append(tracker.track(seen.frame)["target_bbox"])
        elif tracker:
            tracker.initialize(seen.frame, {"init_bbox": box})
    return np.array(boxes), events


def from_then(images, change, until=None):
    return [change(image) if AT <= index < (until or len(images)) else image for index, image in enumerate(images)]


NONE = [None] * len(GREY)
ZOOM = np.array([[3, 0, 160 - 3 * (BOXES[16, 0] + 10)], [0, 3, 120 - 3 * 160]])


@pytest.mark.parametrize(
    ("event", "change"),
    [
        ("polarity", lambda image: 255 - image),
        ("palette", lambda image: cv2.applyColorMap(image, cv2.COLORMAP_JET)[..., ::-1]),
    ],
)
def test_a_switch_of_polarity_or_palette_is_undone(event, change):
    plain, watch = pura.CameraWatch(), pura.CameraWatch()
    for index, (image, switched) in enumerate(zip(GREY, from_then(GREY, change, 16), strict=True)):
        seen = watch(None, switched, BOXES[index])
        assert np.abs(seen.frame.astype(int) - plain(None, image, BOXES[index]).frame).mean() < 1
        assert seen.events == [("thermal", event)] * (index in (AT, 16))


@pytest.mark.parametrize(
    ("event", "image", "after"), [("frozen", GREY[AT - 1], 7), ("blank", np.full_like(GREY[0], 90), 2)]
)
def test_a_stopped_stream_is_left_out_until_it_moves(small, event, image, after):
    boxes, events = watched(small, VISIBLE, from_then(GREY, lambda _: image, 21))
    assert events == [(AT + after, "thermal", event), (21, "thermal", "resumed")]
    assert overlap(boxes, BOXES)[AT + 3 :].min() > 0.6


@pytest.mark.parametrize("both", [False, True])
def test_the_target_is_followed_into_a_zoom_and_out_of_it(small, both):
    zoomed = [
        from_then(images, lambda image: cv2.warpAffine(image, ZOOM, (320, 240)), 18) for images in (VISIBLE, GREY)
    ]
    boxes, events = watched(small, zoomed[0], zoomed[1] if both else GREY)
    labels = np.array(from_then(BOXES, lambda box: [*(ZOOM @ [*box[:2], 1]), *(3 * box[2:])], 18))
    assert {(AT, "visible", "zoom"), (18, "visible", "zoom")} <= set(events)
    assert overlap(boxes, labels).min() > 0.55


def test_after_a_cut_the_target_is_searched_for_at_other_scales(small):
    def elsewhere(index):
        image = cv2.resize(np.random.default_rng(0).integers(60, 200, (12, 16, 3), np.uint8), (320, 240))
        x, y = BOXES[index, :2].astype(int) - 6
        image[30:182, 200:268] = cv2.resize(VISIBLE[index, y : y + 76, x : x + 34], None, fx=2, fy=2)
        return image

    boxes, events = watched(small, [*VISIBLE[:AT], *map(elsewhere, range(AT, 14))], NONE[:14])
    assert events == [(AT, "visible", "cut")]
    assert overlap(boxes[-1], np.array([212, 42, *(2 * BOXES[13, 2:])])) > 0.5


def truck(index, image):
    image = image.copy()
    image[40:220, max(60 * index - 700, 0) : max(60 * index - 450, 0)] = 30
    return image


@pytest.mark.parametrize(
    "images",
    [
        [GREY[0]] * 24,
        [GREY[index // 3 * 3] for index in range(24)],  # a slow camera
        from_then(GREY, lambda image: cv2.add(image, 255), AT + 2),
        from_then(GREY, lambda image: cv2.multiply(image, 2.5), AT + 1),
        list(itertools.starmap(truck, enumerate(GREY))),
        from_then(GREY, lambda image: np.roll(image, 50, 1)),
    ],
    ids=["still", "slow", "white flash", "flash", "truck", "jerk"],
)
def test_nothing_fires_on_what_is_no_event(images):
    assert watched(None, NONE, images)[1] == []


def test_masked_graphics_do_not_reach_the_tracker():
    mask = np.zeros((120, 160), np.uint8)
    mask[80], mask[:, 30] = 255, 255
    burnt = np.maximum(GREY[0], cv2.resize(mask, (320, 240), interpolation=cv2.INTER_NEAREST))
    seen = pura.CameraWatch("white_hot", thermal_mask=mask)(VISIBLE[0], burnt)
    assert np.abs(seen.frame[..., 3].astype(int) - GREY[0]).mean() < 0.5
    assert np.array_equal(seen.frame[..., :3], VISIBLE[0])
    with pytest.raises(pura.PuraError, match="mostly white"):
        pura.CameraWatch(visible_mask=255 - mask)


@pytest.mark.parametrize("depth", ["uint8", "uint16", "uint32", "float16"])
def test_a_mask_is_filled_without_a_seam(depth):
    mask = np.zeros((40, 40), np.uint8)
    mask[19:22] = 255
    image = np.zeros((40, 40), depth)
    image[20:] = 200
    filled = Mask(mask)(image)
    assert filled.dtype == depth
    assert np.abs(np.diff(filled.astype(float), axis=0)).max() <= 41


def test_a_mast_is_followed_and_not_flagged_as_lost(small):
    frames = [
        pura.join_modalities(None, cv2.rectangle(GREY[0].copy(), (150 + at, 40), (152 + at, 129), 250, -1))
        for at in range(8)
    ]
    small.initialize(frames[0], {"init_bbox": [150, 40, 3, 90]})
    results = [small.track(frame) for frame in frames[1:]]
    assert not any(result["lost"] for result in results)
    close(results[-1]["target_bbox"][::2], [157, 3], 1.5)


@pytest.mark.parametrize(
    "text",
    [
        "frame,time,id,x,y,w,h,confidence,lost\n3,0.08,7,10.5,20,30,40,1,0\n4,0.12,7,0,0,9,9,0.1,1\n",
        "Tracks\r\n\r\nFrame;ID;X;Y;W;H\r\n3;7;10,5;20;30;40\r\n",
        "3,7,11.5,21,30,40,1,-1,-1,-1\n",
        "3 7 11.5 21 30 40\n\n",
    ],
)
def test_boxes_are_read_as_people_save_them(text):
    Path("boxes.csv").write_text(text)
    assert read_prompts(Path("boxes.csv")) == [Prompt(7, [10.5, 20, 30, 40], 3)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,1,5,5,9,9", "count from 1"),
        ("1,1,5,5,9,9\n2,1,5,x,9,9", "line 2"),
        ("1,-1,5,5,9,9\n1,-1,7,7,9,9", "its own id"),
        ("", "from 1 to"),
    ],
)
def test_a_bad_file_of_boxes_is_named(text, message):
    Path("boxes.csv").write_text(text)
    with pytest.raises(pura.PuraError, match=message):
        read_prompts(Path("boxes.csv"))


def test_later_targets_corrections_and_events_reach_every_file_and_its_reader(pura_command):
    video = lossless_video("t.mkv", from_then(GREY, lambda image: 255 - image), rate=10)
    Path("boxes.txt").write_text("2,5,201,41,30,30\n" + ",".join(map(str, [6, 5, *(BOXES[5] + [1, 1, 0, 0])])))
    late = ",".join(map(str, BOXES[8])) + "@0.8"
    said = pura_command(
        "track",
        "--thermal",
        video,
        "--boxes",
        "boxes.txt",
        "--box",
        late,
        "--end",
        1.4,
        "--polarity",
        "white_hot",
        "--results_dir",
        "out",
    )
    assert "1 event (1 polarity)" in said.out
    assert Path("out/events.csv").read_text().endswith("\n11,1.000,thermal,polarity\n")
    rows = np.loadtxt("out/tracks.csv", delimiter=",", skiprows=1)
    corrected, later = (rows[rows[:, 2] == target] for target in (5, 6))
    assert (corrected[0, 0], later[0, 0]) == (2, 9)
    assert not np.loadtxt("out/boxes.txt")[0].any()
    assert min(overlap(corrected[4:, 3:7], BOXES[5:14]).min(), overlap(later[:, 3:7], BOXES[8:14]).min()) > 0.6
    close(
        motmetrics.io.loadtxt("out/mot.txt").loc[(9, 6), ["X", "Y", "Width", "Height"]].to_numpy(float), BOXES[8], 0.01
    )
    code = "import datumaro, json; print(json.dumps({one.attributes['frame']: "
    code += "[[*box.get_bbox(), box.attributes['outside']] "
    code += "for box in one.annotations] for one in datumaro.Dataset.import_from('out/cvat.xml', 'cvat')}))"
    frames = json.loads(reader("-c", code))
    close(frames["8"][1], [*BOXES[8], False], 0.02)
    assert [box[4] for box in frames["14"]] == [True, True]
    assert not frames.get("15")


def test_a_horizon_fits_at_every_zoom_and_so_proves_none():
    noise = np.random.default_rng(0).normal(0, 1, (2, 120, 160)).astype(np.float32)
    before, after = noise + 90 * (np.arange(120)[:, None] > 80).astype(np.float32)
    after[20:60] += np.random.default_rng(1).normal(0, 60, (40, 160))
    jump = jump_between(before, cv2.GaussianBlur(after, (0, 0), 1))
    assert jump is None or jump.mapping is None


@pytest.mark.parametrize("header", ["", "frame,id,x,y,w,h\n"])
@pytest.mark.parametrize("cell", ["n/a", "nan", "#DIV/0!", "about 3"])
def test_a_damaged_first_box_is_not_taken_for_a_title(header, cell):
    Path("boxes.csv").write_text(f"{header}1,1,{cell},20,30,40\n5,2,10,20,30,40\n")
    with pytest.raises(pura.PuraError, match=f"line {1 + bool(header)}"):
        read_prompts(Path("boxes.csv"))


def test_a_column_of_notes_is_passed_over():
    Path("boxes.csv").write_text(",frame,id,x,y,w,h,note\n0,5,2,10,20,30,40,red car\n")
    assert read_prompts(Path("boxes.csv")) == [(2, [10, 20, 30, 40], 5, None)]
