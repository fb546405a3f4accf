import cv2
import numpy as np
import pytest
from helpers import close

from pura import PuraError
from pura.datasets.corruption import Corruption
from pura.datasets.registry import BENCHMARKS
from pura.datasets.shifts import FAULTS, Shift


@pytest.fixture(scope="module")
def sequence(generated):
    return BENCHMARKS["rgbt234"].open(generated / "alley")


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_seeded_grows_with_its_strength_and_starts_on_time(sequence, name):
    image = cv2.cvtColor(sequence.frame(0)[..., :3].copy(), cv2.COLOR_RGB2BGR)
    changed = [Shift(name, strength, 5)(image, "key", 40) for strength in (1, 2, 3)]
    distances = [np.abs(one.astype(int) - image).mean() for one in changed]
    assert 0 < distances[0] < distances[1] < distances[2]
    assert changed[0].dtype == np.uint8
    assert np.array_equal(Shift(name, 1, 5)(image, "key", 40), changed[0])
    assert np.array_equal(Shift(name, 1, 5)(image, "key", 4), image)


def test_noise_is_new_in_each_frame_and_stripes_stay():
    grey = np.full((100, 200, 3), 128, np.uint8)
    first, second = (Shift("noise")(grey, "key", frame) - 128.0 for frame in (0, 1))
    close([first.std(), np.corrcoef(first.ravel(), second.ravel())[0, 1]], [16, 0], 0.3)
    stripes = [Shift("stripes")(grey, key, frame) for key, frame in (("a", 0), ("a", 9), ("b", 0))]
    assert np.array_equal(*stripes[:2])
    assert not np.array_equal(*stripes[1:])
    assert not stripes[0].std(0).any()


@pytest.mark.parametrize(
    ("name", "modality", "struck"),
    [("haze", "both", [1, 0]), ("stripes", "both", [0, 1]), ("noise", "both", [1, 1]), ("haze", "thermal", [0, 1])],
)
def test_a_fault_strikes_its_own_camera(sequence, name, modality, struck):
    changed = sequence.frame(0) != sequence.frame(0, corrupt=Corruption(modality=modality, shift=Shift(name)))
    assert [changed[..., :3].any(), changed[..., 3:].any()] == struck


def test_how_a_shift_is_written():
    assert Shift.parse(" Over-Exposure:3@15") == Shift("overexposure", 3, 15)
    for text, message in (("lowlite", "did you mean 'low_light'"), ("haze:4", "from 1 to 3"), ("haze@-1", "@FRAME")):
        with pytest.raises(PuraError, match=message):
            Shift.parse(text)
