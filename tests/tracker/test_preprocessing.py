"""The frame corrections, alone and in front of trackers whose networks we cannot reach."""

import re

import cv2
import numpy as np
import pytest
import torch
from helpers import close
from PIL import Image
from torch import nn

import pura
from pura.datasets.corruption import Corruption
from pura.datasets.shifts import Shift
from pura.datasets.synthetic import generate
from pura.tta.syntax import parse_method

VISIBLE, THERMAL, BOX = next(generate(2, 0))
USUAL = cv2.normalize(VISIBLE, None, 5, 250, cv2.NORM_MINMAX)
DARK = USUAL // 8
AROUND = np.s_[120:220, 210:300]  # the target


def corrected(image, kind="auto", box=BOX):
    return parse_method(kind).build_preprocessor().first_frame(image, box)


class Spy:
    """Called as OpenCV's trackers are."""

    def init(self, image, box):
        self.seen = [image]

    def update(self, image):
        self.seen.append(image)
        return True, (1, 2, 3, 4)


@pytest.mark.parametrize("kind", ["levels", "auto"])
def test_usual_video_passes_untouched(kind):
    for image in (USUAL, pura.join_modalities(USUAL, None)):
        assert corrected(image, kind) is image


@pytest.mark.parametrize("kind", ["levels", "auto"])
def test_a_hot_target_in_a_cold_sky_is_left_alone(kind):
    sky = np.random.default_rng(0).normal(22, 2, (240, 320, 1)).repeat(3, 2).astype(np.uint8)
    sky[100:106, 200:210] = 190
    assert corrected(sky, kind, np.array([199, 99, 12, 8])) is sky


@pytest.mark.parametrize("span", [20, 60, 115])
def test_levels_is_its_formula(span):
    image = np.random.default_rng(span).integers(70, 70 + span, (48, 64, 3), np.uint8, endpoint=True)
    low, high = np.percentile(image, [0.5, 99.5], method="inverted_cdf").tolist()
    full = 122 + min(220 / (high - low), 8) * (image - (low + high) / 2)
    close(corrected(image, "levels"), image + np.clip((140 - high + low) / 50, 0, 1) * (full - image), 0.51)


@pytest.mark.parametrize("fault", ["low_light", "haze", "low_contrast", "night", "glare", "color_cast@1", "flicker:3"])
def test_a_faulty_frame_comes_nearer_the_clean_one(fault):
    def distance(image):
        return np.abs(cv2.blur(image, (5, 5)).astype(int) - cv2.blur(USUAL, (5, 5))).mean()

    faulty = max((Shift.parse(fault)(USUAL, "a", frame) for frame in range(6)), key=distance)
    frames = [USUAL, faulty] if "@" in fault else [faulty]  # a colour that was always there is no fault
    assert distance(after(*frames)) < 0.55 * distance(faulty)


def test_dark_colour_video_with_a_bright_target_is_no_cold_sky():
    image = DARK.copy()
    image[100:130, 100:120] = 120
    box = np.array([100, 100, 20, 30])
    assert corrected(image, "levels", box) is not image
    assert corrected(image, "auto", BOX).mean() > 3 * image.mean()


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
    assert np.array_equal(both[..., :3], corrected(DARK))
    assert np.array_equal(both[..., 3], USUAL[..., 0])
    assert not corrected(pura.join_modalities(DARK, None))[..., 3:].any()


@pytest.mark.parametrize(
    "form", [np.array, Image.fromarray, lambda image: image[..., 0].copy(), lambda image: np.dstack([image] * 2)]
)
def test_a_tracker_without_a_network_gets_corrected_images_of_its_own_kind(form):
    tracker, given = pura.adapt_tracker(Spy(), method="auto"), form(DARK)
    assert tracker.init(given, BOX) is None
    assert tracker.update(image=given) == (True, (1, 2, 3, 4))
    assert np.array_equal(given, form(DARK))
    assert tracker.updates == 1
    assert tracker.adapter.signals()["shift"] > 3
    for seen in tracker.seen:
        assert type(seen) is type(given)
        assert np.shape(seen) == np.shape(given)
        assert np.ptp(np.asarray(seen)) > 180


def test_opencvs_own_tracker_follows_into_the_dark():
    frames = [cv2.resize(visible, None, fx=0.5, fy=0.5) for visible, _, _ in list(generate(120, 0))[:4]]
    tracker = pura.adapt_tracker(cv2.TrackerMIL.create(), method="auto")
    tracker.init(frames[0], tuple(round(value / 2) for value in BOX))
    found, box = [tracker.update(frame // 12) for frame in frames[1:]][-1]
    assert found
    assert np.abs(np.array(box) - BOX / 2).max() < 6
    assert tracker.updates == 3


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


def test_the_default_corrects_the_frames():
    tracker = pura.adapt_tracker(Spy())
    tracker.init(DARK, BOX)
    assert np.array_equal(tracker.seen[0], corrected(DARK, "auto"))
    assert tracker.seen[0] is not DARK


@pytest.mark.parametrize("name", ["auto", "pura:momentum=0.2", "Auto+pura"])
def test_a_method_in_the_modules_place_gets_the_call_to_write(name):
    with pytest.raises(pura.PuraError, match=re.escape(f'method="{name}"')):
        pura.adapt_tracker(Spy(), name)


def after(first, *later, boxes=None):
    """What `auto` makes of the last frame."""
    auto = pura.Auto()
    shown = auto.first_frame(first, BOX)
    for image, box in zip(later, boxes or [BOX] * len(later), strict=True):
        shown = auto.next_frame(image)
        auto.follow(box)
    return shown


@pytest.mark.parametrize("seed", range(10))
def test_any_sudden_tone_curve_is_undone_for_as_long_as_it_lasts(seed):
    gains, powers = np.random.default_rng(seed).uniform([[0.3], [0.5]], [[0.6], [1.6]], (2, 3))
    changed = (255 * gains * (USUAL / 255) ** powers).astype(np.uint8)
    assert np.abs(after(USUAL, USUAL, changed, changed, changed).astype(int) - USUAL)[AROUND].mean() < 4
    assert after(USUAL, changed, changed, USUAL) is USUAL


def test_a_glare_on_the_target_alone_is_corrected():
    glare = USUAL.copy()
    glare[:, 150:] = glare[:, 150:] // 6 + 205
    assert after(glare)[AROUND].std() > 4 * glare[AROUND].std()
    assert corrected(glare, "levels") is glare


def test_a_box_that_moves_to_other_scenery_is_no_change_of_light():
    halves = USUAL.copy()
    halves[:, 160:] = 255 - halves[:, 160:]
    assert after(halves, halves, halves, boxes=[np.array([40.0, 130, 20, 60])] * 2) is halves


def distance_after(fault, clean=USUAL):
    """How far from the clean frame a sudden fault leaves the picture under `auto`, as a fraction of its effect."""
    changed = np.clip(fault(clean.astype(float)), 0, 255).astype(np.uint8)
    shown = after(clean, clean, changed, changed)
    return np.abs(shown.astype(int) - clean).mean() / np.abs(changed.astype(int) - clean).mean()


ACROSS = np.linspace(0, 1, USUAL.shape[1])[:, None]
SUDDEN_FAULTS = {
    "mixed channels": lambda image: image @ np.array([[0.1, 0.5, 0], [0.1, 0, 0.6], [0.5, 0.1, 0.1]]),
    "polarity": lambda image: 255 - image,
    "a lamp at one side": lambda image: image * (1 - 0.8 * ACROSS),
    "a veil at one side": lambda image: image + (240 - image) * 0.7 * ACROSS,
    "clipping": lambda image: 1.5 * image,
}


@pytest.mark.parametrize("name", SUDDEN_FAULTS)
def test_a_sudden_fault_is_mostly_undone(name):
    assert distance_after(SUDDEN_FAULTS[name]) < 0.3


def test_a_fault_is_undone_while_the_camera_pans():
    moved = np.roll(USUAL, 25, 1)
    shown = after(USUAL, (moved * [0.3, 0.6, 0.45]).astype(np.uint8))
    assert np.abs(shown.astype(int) - moved).mean() < 5


def test_errors_do_not_add_up_over_many_jumps():
    flickering = [Corruption(1).draw("a", frame, "visible")(USUAL) for frame in range(200)]
    shown = after(USUAL, *flickering, USUAL // 2)
    assert np.abs(shown.astype(int) - USUAL).mean() < 4


def test_a_cut_is_no_change_of_the_camera():
    other = np.ascontiguousarray(USUAL[::-1, ::-1] // 2 + 20)
    assert after(USUAL, other, other, other) is other


@pytest.mark.parametrize("seed", range(5))
def test_a_grey_picture_stays_grey(seed):
    grey = [cv2.cvtColor(USUAL, cv2.COLOR_RGB2GRAY)[..., None].repeat(3, 2) // divisor for divisor in (1, 2 + seed)]
    for first in (USUAL, grey[0]):
        assert np.ptp(after(first, grey[1], grey[1]), axis=2).max() <= 1


def test_noise_alone_gets_no_contrast():
    noise = np.random.default_rng(0).normal(30, 3, (240, 320, 3)).astype(np.uint8)
    assert corrected(noise) is noise


def test_a_box_that_slips_onto_plain_ground_calls_for_no_correction():
    scene = USUAL.copy()
    scene[:110, :150] = 90
    assert after(scene, scene, scene, boxes=[np.array([30.0, 30, 10, 10])] * 2) is scene
