"""The input stage, alone and in front of trackers whose networks we cannot reach."""

import warnings

import cv2
import numpy as np
import pytest
import torch
from helpers import close
from PIL import Image
from torch import nn

import pura
from pura.data.shifts import Shift
from pura.data.synthetic import generate
from pura.tracker.input_stage import InputStage

VISIBLE, THERMAL, BOX = next(generate(2, 0))
USUAL = cv2.normalize(VISIBLE, None, 5, 250, cv2.NORM_MINMAX)
DARK = USUAL // 8


def corrected(image, kind="auto", box=BOX):
    return InputStage(kind).start(image, box)


class Spy:
    """Called as OpenCV's trackers are."""

    def init(self, image, box):
        self.seen = [image]

    def update(self, image):
        self.seen.append(image)
        return True, (1, 2, 3, 4)


@pytest.mark.parametrize("kind", ["levels", "auto"])
def test_usual_video_and_a_cold_sky_pass_untouched(kind):
    sky = np.random.default_rng(0).normal(22, 2, (240, 320, 1)).repeat(3, 2).astype(np.uint8)
    sky[100:106, 200:210] = 190
    for image, box in ((USUAL, BOX), (sky, np.array([199, 99, 12, 8])), (pura.join_modalities(USUAL, None), BOX)):
        assert corrected(image, kind, box) is image


@pytest.mark.parametrize("span", [20, 60, 115])
def test_levels_is_its_formula(span):
    image = np.random.default_rng(span).integers(70, 70 + span, (48, 64, 3), np.uint8, endpoint=True)
    low, high = np.percentile(image, [0.5, 99.5], method="inverted_cdf").tolist()
    full = 122 + min(220 / (high - low), 8) * (image - (low + high) / 2)
    close(corrected(image, "levels"), image + np.clip((140 - high + low) / 50, 0, 1) * (full - image), 0.51)


@pytest.mark.parametrize("fault", ["low_light", "haze", "low_contrast", "night", "glare", "color_cast", "flicker:3"])
def test_a_faulty_frame_comes_nearer_the_clean_one(fault):
    def distance(image):
        return np.abs(cv2.blur(image, (5, 5)).astype(int) - cv2.blur(USUAL, (5, 5))).mean()

    faulty = max((Shift.parse(fault)(USUAL, "a", frame) for frame in range(6)), key=distance)
    assert distance(corrected(faulty)) < 0.55 * distance(faulty)


def test_dark_colour_video_with_a_bright_target_is_no_cold_sky():
    image = DARK.copy()
    image[100:130, 100:120] = 120
    assert corrected(image, box=np.array([100, 100, 20, 30])).mean() > 90


@pytest.mark.parametrize("seed", range(20))
def test_any_image_keeps_its_shape_and_is_never_written_into(seed):
    rng = np.random.default_rng(seed)
    low = rng.integers(256)
    shape = (*rng.choice([1, 2, 17, 90], 2), rng.choice([1, 3, 4, 6]))
    image = rng.integers(low, rng.integers(low, 256), shape, np.uint8, endpoint=True)[:, ::-1]
    image.flags.writeable = False
    for kind in ("levels", "auto"):
        result = corrected(image, kind, rng.uniform(-20, 99, 4))
        assert (result.shape, result.dtype) == (image.shape, np.uint8)


def test_each_stream_is_corrected_on_its_own_and_a_missing_one_stays_black():
    both = corrected(pura.join_modalities(DARK, USUAL[..., 0]))
    assert np.array_equal(both[..., :3], corrected(DARK)) and np.array_equal(both[..., 3], USUAL[..., 0])
    assert not corrected(pura.join_modalities(DARK, None))[..., 3:].any()


@pytest.mark.parametrize(
    "form", [np.array, Image.fromarray, lambda image: image[..., 0].copy(), lambda image: np.dstack([image] * 2)]
)
def test_a_tracker_without_a_network_gets_corrected_images_of_its_own_kind(form):
    tracker, given = pura.adapt_tracker(Spy(), method="auto"), form(DARK)
    assert tracker.init(given, BOX) is None and tracker.update(image=given) == (True, (1, 2, 3, 4))
    assert np.array_equal(given, form(DARK)) and tracker.updates == 1 and tracker.adapter.signals()["shift"] > 3
    for seen in tracker.seen:
        assert type(seen) is type(given) and np.shape(seen) == np.shape(given) and np.ptp(np.asarray(seen)) > 180


def test_opencvs_own_tracker_follows_into_the_dark():
    frames = [cv2.resize(visible, None, fx=0.5, fy=0.5) for visible, _, _ in list(generate(120, 0))[:4]]
    tracker = pura.adapt_tracker(cv2.TrackerMIL.create(), method="auto")
    tracker.init(frames[0], tuple(round(value / 2) for value in BOX))
    found, box = [tracker.update(frame // 12) for frame in frames[1:]][-1]
    assert found and np.abs(np.array(box) - BOX / 2).max() < 6 and tracker.updates == 3


def test_a_transformers_head_is_not_taken_for_early_layers():
    network = nn.Sequential(nn.Conv2d(3, 8, 4, 4), nn.LayerNorm(6), nn.Conv2d(8, 8, 1), nn.BatchNorm2d(8)).eval()
    x = 0.1 * torch.rand(1, 3, 24, 24)
    expected = network(x)
    pura.adapt(network, "auto")
    assert torch.equal(network(x), expected)


def test_what_cannot_be_adapted_is_named():
    (host := Spy()).network = nn.LayerNorm(3)
    with pytest.raises(pura.PuraError, match="use auto"):
        pura.adapt_tracker(host, method="pura")
    with pytest.raises(pura.PuraError, match="use the method auto"):
        pura.adapt_tracker(cv2.TrackerMIL.create(), method="pura")
    with pytest.raises(pura.PuraError, match="cannot correct a ndarray of float32"):
        pura.adapt_tracker(Spy(), method="levels").init(DARK.astype(np.float32), BOX)
    with pytest.raises(pura.PuraError, match="use it with adapt_tracker"):
        pura.adapt(nn.BatchNorm2d(2), "levels")


def test_the_default_stays_pura_and_warns_once():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        for _ in range(2):
            (host := Spy()).network = nn.BatchNorm2d(3)
            assert type(pura.adapt_tracker(host).adapter).__name__ == "Pura"
    assert len(caught) == 1 and "auto" in str(caught[0].message)
