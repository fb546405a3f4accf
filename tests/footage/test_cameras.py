"""Footage as real cameras deliver it tracks like its clean twin. The light fails, so thermal must do the work."""

import itertools
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from helpers import engine_of, lossless_video
from PIL import Image

import pura
from pura.datasets.synthetic import generate
from pura.footage.cameras import Cameras
from pura.footage.pairing import Footage
from pura.footage.palettes import intensity, palette_of, palettes
from pura.footage.prompts import Prompt
from pura.footage.registration import corner_error, find_mapping
from pura.footage.tracking import Tracking
from pura.tracker.targets import OwnTargets

VISIBLE, THERMAL, BOXES = map(np.array, zip(*itertools.islice(generate(120, seed=1), 58, 78), strict=True))
GREY = THERMAL[..., 0]
DEEP = 7000 + 4 * GREY.astype(np.uint16)
NARROW = cv2.getRotationMatrix2D((170, 150), 1.5, 1.3)


@pytest.fixture(scope="module")
def small():
    return pura.load_tracker(device="cpu")


def overlap(found):
    low, high = (
        np.maximum(found[:, :2], BOXES[:, :2]),
        np.minimum(found[:, :2] + found[:, 2:], BOXES[:, :2] + BOXES[:, 2:]),
    )
    shared = (high - low).clip(0).prod(1)
    return (shared / (found[:, 2:].prod(1) + BOXES[:, 2:].prod(1) - shared)).mean()


def tracked(tracker, footage, folder=Path("out"), **options):
    targets = OwnTargets(lambda: engine_of(tracker), tracker.target.model, tracker.target.test)
    Tracking(Cameras(footage), folder, overlay=False, **options).run(lambda count: targets, [Prompt(1, BOXES[0])], True)
    return overlap(np.loadtxt(folder / "boxes.txt")[:, :4])


@pytest.fixture(scope="module")
def twins(small, tmp_path_factory):
    folder = tmp_path_factory.mktemp("twins")
    visible, thermal = lossless_video(folder / "v.mkv", VISIBLE, pixels="bgr0"), lossless_video(folder / "t.mkv", GREY)
    both, alone = (tracked(small, Footage(one, thermal), folder) for one in (visible, None))
    assert min(both, alone) > 0.6
    return {"visible": visible, "thermal": thermal, "both": both, "alone": alone}


def in_palette(name):
    return lossless_video("t.mkv", [cv2.applyColorMap(one, name)[..., ::-1] for one in GREY], pixels="yuv420p")


def with_fire():
    frames = DEEP.copy()
    frames[:, 120:135, round(BOXES[0, 0]) - 30 :][:, :, :16] = 60000
    return lossless_video("t.mkv", frames, pixels="gray16le")


def tiff_stack():
    Image.fromarray(DEEP[0]).save("t.TIF", save_all=True, append_images=map(Image.fromarray, DEEP[1:]))
    return "t.TIF"


def celsius():
    np.save("t.npy", np.where(np.arange(320) == 7, np.nan, GREY / 10 - 5))
    return "t.npy"


ALONE = {
    "inferno": lambda: in_palette(cv2.COLORMAP_INFERNO),
    "jet": lambda: in_palette(cv2.COLORMAP_JET),
    "black-hot": lambda: lossless_video("t.mkv", 255 - GREY),
    "gray16be": lambda: lossless_video("t.nut", DEEP, pixels="gray16be"),
    "gray12le": lambda: lossless_video("t.mkv", (DEEP - 6000) * 16, pixels="gray12le"),
    "fire": with_fire,
    "tiff": tiff_stack,
    "celsius": celsius,
}


@pytest.mark.parametrize("case", ALONE)
def test_thermal_as_it_comes(small, twins, case):
    assert tracked(small, Footage(None, ALONE[case]())) > twins["alone"] - 0.05


@pytest.mark.parametrize("case", ["slow", "late", "offset", "side"])
def test_two_streams_as_they_come(small, twins, case):
    visible = twins["visible"]
    footage = {
        "slow": lambda: Footage(
            visible, lossless_video("t.mkv", GREY[np.arange(0, 20, 30 / 9).round().astype(int)], 9)
        ),
        "late": lambda: Footage(visible, lossless_video("t.mkv", GREY[3:], first_frame=3)),
        "offset": lambda: Footage(visible, lossless_video("t.mkv", GREY[3:]), offset=0.1),
        "side": lambda: Footage(
            lossless_video("b.mkv", np.dstack([VISIBLE, THERMAL]), pixels="bgr0"), None, split="side"
        ),
    }[case]()
    assert tracked(small, footage) > twins["both"] - 0.05


def test_a_narrower_view_is_noticed_and_aligned(pura_command, small, twins, tiny):
    narrow = lossless_video("t.mkv", [cv2.warpAffine(one, NARROW, (320, 240)) for one in GREY])
    command = (
        "track",
        "--config",
        tiny,
        "--visible",
        twins["visible"],
        "--box",
        "9,9,30,30",
        "--end",
        0.1,
        "--overwrite",
    )
    assert "aligned: see" in pura_command(*command, "--thermal", narrow).err
    assert "aligned" not in pura_command(*command, "--thermal", twins["thermal"]).err
    assert tracked(small, Footage(twins["visible"], narrow), align="auto") > twins["both"] - 0.05
    assert corner_error(np.loadtxt("out/homography.txt"), np.linalg.inv(np.vstack([NARROW, [0, 0, 1]])), GREY[0]) < 2
    assert cv2.imread("out/alignment.png").shape == (240, 640, 3)


def test_streams_with_nothing_in_common_are_not_fitted(pura_command, twins, tiny):
    noise = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 255, GREY.shape[1:], np.uint8), (0, 0), 2)
    streams = "--visible", twins["visible"], "--thermal", lossless_video("t.mkv", [noise] * 3)
    said = pura_command("track", "--config", tiny, *streams, "--box", "40,100,30,30", "--align", "auto").err
    assert "the visible stream is tracked alone" in said
    assert not Path("output/track/homography.txt").exists()


def test_a_dot_on_an_empty_sky_aligns_by_its_motion():
    truth, images = np.array([[1.3, 0, 20], [0, 1.3, -10], [0, 0, 1]]), []
    for x, y in np.random.default_rng(0).uniform(30, 130, (14, 2)):
        places = (truth @ [x, y, 1])[:2], np.array([x, y])
        sizes = (200, 260), (160, 180)
        images.append(
            [
                cv2.circle(np.zeros(size, np.uint8), at.round().astype(int), 3, 200, -1)
                for size, at in zip(sizes, places, strict=True)
            ]
        )
    assert corner_error(find_mapping(images), truth, images[0][0]) < 3


def test_visible_may_be_missing_beside_a_smaller_thermal_image(small, twins):
    pairs = [(None if 8 < at < 15 else VISIBLE[at], cv2.resize(GREY[at], (256, 192))) for at in range(20)]
    small.initialize(pura.join_modalities(*pairs[0]), {"init_bbox": BOXES[0]})
    found = [small.track(pura.join_modalities(*pair))["target_bbox"] for pair in pairs[1:]]
    assert overlap(np.array([BOXES[0], *found])) > twins["both"] - 0.05


def test_images_in_every_usual_form_give_the_same_frame():
    rgb, grey = VISIBLE[0], GREY[0]
    rgba = np.dstack([rgb, np.full_like(grey, 255)])
    forms = rgba, rgb.transpose(2, 0, 1), torch.from_numpy(rgba).permute(2, 0, 1), Image.fromarray(rgba)
    for visible, thermal in zip(forms, (grey[None], grey[..., None], Image.fromarray(grey), THERMAL[0]), strict=True):
        assert np.array_equal(pura.join_modalities(visible, thermal), np.dstack([rgb, THERMAL[0]]))
    for bad in ("day.jpg", VISIBLE, np.zeros((9, 9, 9))):
        with pytest.raises(pura.PuraError, match="an image is H x W"):
            pura.join_modalities(bad, None)


@pytest.mark.parametrize("name", palettes())
def test_every_palette_is_told_apart_and_undone(name):
    colored = palettes()[name][GREY[0]]
    assert palette_of(colored) == name
    assert np.abs(intensity(colored, name).astype(int) - GREY[0]).mean() < 2


def test_deep_contrast_holds_while_a_fire_flares_and_follows_a_recalibration():
    view, burning = pura.ThermalView(), DEEP[0].copy()
    burning[100:130, round(BOXES[0, 0]) - 25 :][:, :20] = 60000
    before, during, after = (view(image, BOXES[0]).astype(int) for image in (DEEP[0], burning, DEEP[0] + 5000))
    assert np.ptp(before) > 150
    assert np.abs(during - before)[150:].max() < 6
    assert np.abs(after - before).max() < 3
