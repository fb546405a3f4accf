"""A guess never changes input that needs none."""

import random
from datetime import datetime, timedelta
from pathlib import Path

import cv2
import numpy as np
import pytest

from pura.datasets.missing import Missing
from pura.datasets.synthetic import generate
from pura.errors import PuraError
from pura.footage.alignment import Alignment, alignment_if_needed, write_estimate
from pura.footage.pairing import Footage
from pura.footage.registration import corner_error, find_mapping, show_other_scenes
from pura.footage.synchrony import estimate_offset
from pura.footage.watch import CameraWatch
from pura.media.frame_names import gaps_in, in_order, times_in, two_kinds_in
from pura.media.images import join_modalities, read_image
from pura.media.tables import read_boxes

NOON = datetime(2024, 10, 27, 12, 59, 50)
EXTRAS = {
    "altitude": lambda rng, at: f"alt{120 - at / 4:.2f}m",
    "climb": lambda rng, at: f"alt{120 + at / 4:.2f}m",
    "temperature": lambda rng, at: f"{rng.uniform(-3, 3):.3f}C",
    "exposure": lambda rng, at: f"exp{rng.randrange(100, 9000)}",
    "twelve hours": lambda rng, at: f"{NOON + timedelta(seconds=at):%Y%m%d_%I%M%S%p}",
    "summer time": lambda rng, at: f"{NOON + timedelta(seconds=at - 3600 * (at > 9)):%Y-%m-%d_%H-%M-%S}",
    "nothing": lambda rng, at: "v",
}


@pytest.mark.parametrize("extra", EXTRAS)
def test_a_counter_settles_the_order(extra):
    for seed in range(100):
        rng = random.Random(seed)
        first = rng.choice([0, 1, 95, 990])
        layout = rng.choice(["img_{0:04d}_{1}.jpg", "cam2_{0}_{1}.png", "{1}_frame{0:05d}.jpg"])
        names = [layout.format(first + at, EXTRAS[extra](rng, at)) for at in range(rng.randrange(20, 80))]
        assert in_order(rng.sample(names, len(names))) == names
        assert times_in(names) is None
        assert not gaps_in(names)
        assert not two_kinds_in(names)


def test_times_beside_a_counter_still_give_the_rate():
    assert times_in([f"{at:04d}_{1700000000 + at / 4:.3f}.png" for at in range(9)])[4] == 1700000001


def test_the_seconds_of_a_clock_are_no_counter():
    names = [f"{NOON + timedelta(seconds=at):%H-%M-%S}.jpg" for at in range(55)]
    assert in_order(names[::-1]) == names


@pytest.mark.parametrize("pattern", ["DJI_{0:04d}_{1}.JPG", "DJI_202403011200{0:02d}_{0:04d}_{1}.JPG", "{1}{0}.jpg"])
def test_a_folder_of_both_streams_is_refused(pattern):
    Path("drone").mkdir()
    for number in range(1, 21):
        for stream in "VT":
            Path("drone", pattern.format(number, stream)).touch()
    with pytest.raises(PuraError, match="holds two streams"):
        next(Footage("drone", "drone").pairs())


@pytest.mark.parametrize("cell", ["(3,50)", "( 3,50 )", "(\xa03,50)", "( 3 )", "(,5)"])
def test_a_number_in_brackets_is_refused_however_it_is_spaced(cell):
    Path("boxes.txt").write_text(f"1,5;2,5;3,5;4,5\n{cell};2,5;3,5;4,5\n")
    with pytest.raises(PuraError, match="line 2"):
        read_boxes(Path("boxes.txt"))


@pytest.mark.parametrize(
    "row", ["alley,1O,2O,thermol", "alley 10-20 heat", "alley:10:20:thermal", "alley,10", "alley,,4,ir"]
)
def test_an_unreadable_first_stretch_is_no_title(row):
    Path("missing.csv").write_text(f"{row}\nalley,3,4,thermal\n")
    with pytest.raises(PuraError, match="line 1"):
        Missing.parse("missing.csv")


@pytest.mark.parametrize(("code", "kind"), [(-9999, np.float32), (np.nan, np.float32), (65535, np.uint16)])
def test_a_code_for_missing_data_does_not_flatten_an_image(code, kind):
    image = np.tile(np.linspace(280, 310, 64), (48, 1)).astype(kind)
    image[:4] = code
    cv2.imwrite("deep.tiff", image)
    assert np.ptp(read_image(Path("deep.tiff"))[4:]) > 250


@pytest.mark.parametrize("seed", range(8))
def test_two_parts_of_one_walker_are_no_misalignment(seed):
    rng = np.random.default_rng(seed)
    height = int(rng.integers(30, 70))
    images = []
    for x in np.linspace(40, 280, 24).astype(int).tolist():
        visible, thermal = rng.normal(12, 1.5, (2, 240, 320)).astype(np.uint8)
        visible[100 + height // 4 : 100 + height * 3 // 5, x : x + height // 3] = 120
        thermal[100 : 100 + height, x : x + height // 3] = 50
        thermal[100 : 100 + height // 5, x + 2 : x + height // 3 - 2] = 230
        images.append((visible, thermal))
    mapping = find_mapping(images)
    assert mapping is None or corner_error(mapping, np.eye(3), images[0][0]) < 8


def street_footage(frames, seed):
    """A generated street, whose streams are aligned and in step."""
    visible, thermal, _ = zip(*generate(frames, seed), strict=True)
    np.save("visible.npy", visible)
    np.save("thermal.npy", thermal)
    return Footage("visible.npy", "thermal.npy")


@pytest.mark.parametrize("seed", range(4))
def test_streams_in_step_and_in_line_are_left_alone(seed):
    footage = street_footage(70, seed)
    alignment = alignment_if_needed(footage, next(footage.pairs()))
    assert (alignment.mapping, alignment.uses) == (None, (True, True))
    assert estimate_offset(footage) is None


@pytest.mark.slow
def test_hundreds_of_aligned_streets_are_left_alone():
    for seed in range(200):
        footage = street_footage(2, seed)
        alignment = alignment_if_needed(footage, next(footage.pairs()))
        assert (alignment.mapping, alignment.uses) == (None, (True, True)), seed


def swinging_disc(rng, frames):
    """One stream of a disc that swings at a random rate, and drifts."""
    period, reach, drift = rng.uniform([8, 0, -0.3], [80, 25, 0.3])
    steps = np.arange(frames)
    places = 48 + reach * np.sin(2 * np.pi * steps / period) + drift * steps
    return np.array([cv2.circle(np.zeros((72, 96)), (round(x), 36), 7, 1, -1) for x in places])


@pytest.mark.slow
def test_hundreds_of_recordings_in_step_get_no_offset():
    for seed in range(200):
        rng = np.random.default_rng(seed)
        disc = swinging_disc(rng, rng.integers(60, 120))
        for stream in ("visible", "thermal"):
            contrast, noise = rng.uniform([-90, 0.5], [120, 6])
            np.save(f"{stream}.npy", rng.normal(110 + contrast * disc, noise).clip(0, 255).astype(np.uint8))
        assert estimate_offset(Footage("visible.npy", "thermal.npy")) is None, seed


def test_thermal_of_another_scene_is_left_out(real_data):
    footage = Footage(str(real_data / "RGBT234/elecbike3/visible"), str(real_data / "RGBT234/aftertree/infrared"))
    assert alignment_if_needed(footage, next(footage.pairs())).uses == (True, False)


def test_real_pairs_by_day_and_night_never_count_as_two_scenes(real_data):
    paths = sorted(real_data.glob("train/*/visible/*"))[::6]
    assert len(paths) > 20
    for path in paths:
        thermal = read_image(path.parents[1] / "infrared" / path.name)
        assert not show_other_scenes([(read_image(path), thermal)]), path


def test_cameras_with_other_fields_of_view_are_still_aligned_by_what_moves(real_data):
    (clip,) = (real_data / "clips" / "unaligned").iterdir()
    footage = Footage(str(clip / "visible.mp4"), str(clip / "infrared.mp4"))
    mapping = alignment_if_needed(footage, next(footage.pairs())).mapping
    visible, thermal = (read_boxes(clip / name) for name in ("groundtruth.txt", "groundtruth_infrared.txt"))
    mapped = cv2.perspectiveTransform((thermal[:, :2] + thermal[:, 2:] / 2)[None], mapping)[0]
    error = np.median(np.linalg.norm(mapped - visible[:, :2] - visible[:, 2:] / 2, axis=1))
    assert error < 18.5  # pixels; merely stretched, it is 50


def test_an_estimated_alignment_replaces_a_homography_only_with_overwrite():
    estimate = Alignment(np.eye(3), picture=np.zeros((8, 8, 3), np.uint8))
    Path("homography.txt").write_text("mine")
    write_estimate(estimate, Path(), overwrite=False)
    assert Path("homography.txt").read_text() == "mine"
    write_estimate(estimate, Path(), overwrite=True)
    assert np.loadtxt("homography.txt").tolist() == np.eye(3).tolist()


def test_grey_thermal_is_never_taken_for_a_palette_or_a_camera_event():
    for seed in range(12):
        watch = CameraWatch("white_hot")
        for visible, thermal, box in generate(25, seed):
            watched = watch(visible, thermal, [box])
            assert not watched.events
            assert np.array_equal(watched.frame, join_modalities(visible, thermal))
