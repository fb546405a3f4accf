"""Faults of real cameras, seeded so that every method sees the same pixels."""

import functools
import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from pura.errors import PuraError, unknown

_USUAL_STRENGTH = 2
_NOISE_OFFSETS = 2**18
_DRIFT_PERIOD = 100  # frames
_LAMPS = 4


@dataclass(frozen=True)
class Draws:
    """The random numbers of one stream of a sequence, `frame` frames after the fault began."""

    key: str
    frame: int

    def fixed(self) -> np.random.RandomState:
        """A generator that starts alike in every frame. NumPy keeps its numbers the same in every release."""
        return np.random.RandomState(_number(self.key))

    def noise(self, image: np.ndarray) -> np.ndarray:
        """Standard normal, new in each frame, and the same in all channels of a grey image."""
        is_grey = np.array_equal(image[::8, ::8, 0], image[::8, ::8, 2])
        shape = (*image.shape[:2], 1 if is_grey else 3)
        size = int(np.prod(shape))
        start = _number(f"{self.key}/{self.frame}") % _NOISE_OFFSETS
        return _noise_bank(size + _NOISE_OFFSETS)[start : start + size].reshape(shape)


def low_light(image: np.ndarray, gain: float, draws: Draws) -> np.ndarray:
    """Less light, with the sensor's noise."""
    signal = image * np.float32(gain)
    return signal + np.sqrt(4 + 0.1 * signal) * draws.noise(image)  # read noise and shot noise


def haze(image: np.ndarray, transmission: float, draws: Draws) -> np.ndarray:
    """A bright veil that lets `transmission` of the scene through."""
    # The top of a frame is mostly further away.
    through = transmission * np.linspace(0.8, 1.2, len(image), dtype=np.float32)[:, None, None]
    return image * through + draws.fixed().uniform(190, 230) * (1 - through)


def overexposure(image: np.ndarray, gain: float, draws: Draws) -> np.ndarray:
    """More light, which clips."""
    return image * np.float32(gain)


def defocus(image: np.ndarray, sigma: float, draws: Draws) -> np.ndarray:
    """A Gaussian blur of `sigma` pixels."""
    return cv2.GaussianBlur(image, (0, 0), sigma)


def noise(image: np.ndarray, deviation: float, draws: Draws) -> np.ndarray:
    """Gaussian noise of `deviation` grey levels."""
    return image + deviation * draws.noise(image)


def compression(image: np.ndarray, quality: float, draws: Draws) -> np.ndarray:
    """JPEG at this quality."""
    encoded = cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, int(quality)])[1]
    return cv2.cvtColor(np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR)), cv2.COLOR_BGR2RGB)


def stripes(image: np.ndarray, deviation: float, draws: Draws) -> np.ndarray:
    """A fixed offset for each column."""
    return image + draws.fixed().normal(0, deviation, (image.shape[1], 1)).astype(np.float32)


def gain_drift(image: np.ndarray, lowest_gain: float, draws: Draws) -> np.ndarray:
    """A gain that slowly sinks and returns."""
    gain = np.float32(lowest_gain ** (np.sin(np.pi * draws.frame / _DRIFT_PERIOD) ** 2))
    return image * gain + (1 - gain) * np.float32(draws.fixed().uniform(40, 215))


def low_contrast(image: np.ndarray, contrast: float, draws: Draws) -> np.ndarray:
    """Less contrast around the mean, with faint noise."""
    return image * np.float32(contrast) + np.float32((1 - contrast) * np.mean(cv2.mean(image)[:3])) + draws.noise(image)


def night(image: np.ndarray, gain: float, draws: Draws) -> np.ndarray:
    """A steep tone curve, with lamps that keep the frame's range full."""
    signal = cv2.LUT(image, (255 * gain * np.linspace(0, 1, 256) ** 2.2).astype(np.float32))
    for x, y, radius in draws.fixed().uniform((0, 0, 0.015), (1, 0.6, 0.035), (_LAMPS, 3)):
        down, across = _bell(image, x, y, radius)
        rows, columns = (slice(*np.flatnonzero(axis > 1e-3)[[0, -1]] + (0, 1)) for axis in (down, across))
        signal[rows, columns] += 500 * np.outer(down[rows], across[columns])[..., None]
    return signal + np.sqrt(2 + 0.3 * signal) * draws.noise(image)


def glare(image: np.ndarray, transmission: float, draws: Draws) -> np.ndarray:
    """A veil that is thickest around a light, where it lets `transmission` through."""
    x, y = draws.fixed().uniform(0.2, 0.8, 2)
    thinnest = np.sqrt(transmission) * 1.5
    through = np.float32(thinnest) - np.float32(thinnest - transmission) * np.outer(*_bell(image, x, y, 0.35))
    return 250 - (np.float32(250) - image) * through[..., None]


def local_glare(image: np.ndarray, transmission: float, draws: Draws) -> np.ndarray:
    """A glare near the middle that leaves the corners clear. At its centre it lets `transmission` through."""
    x, y = draws.fixed().uniform(0.4, 0.6, 2)
    through = 1 - np.float32(1 - transmission) * np.outer(*_bell(image, x, y, 0.3))
    return 250 - (np.float32(250) - image) * through[..., None]


def night_mode(image: np.ndarray, gain: float, draws: Draws) -> np.ndarray:
    """A camera's grey night mode: mostly the red channel, lit by its own lamp, with `gain` in the middle."""
    grey = cv2.transform(image, np.array([[0.6, 0.3, 0.1]]))
    lamp = 0.4 + 0.6 * np.outer(*_bell(image, 0.5, 0.5, 0.45))
    signal = cv2.merge([20 + np.float32(gain) * lamp * grey] * 3)
    return signal + 3 * draws.noise(signal)


def color_cast(image: np.ndarray, lowest_gain: float, draws: Draws) -> np.ndarray:
    """Another gain for each channel."""
    return cv2.transform(image, np.diag(lowest_gain ** draws.fixed().permutation([0, 0.5, 1])))


def flicker(image: np.ndarray, lowest_gain: float, draws: Draws) -> np.ndarray:
    """A new gain in each frame."""
    return cv2.convertScaleAbs(image, alpha=lowest_gain ** (_number(f"{draws.key}/{draws.frame}") / 2**32))


def _bell(image: np.ndarray, x: float, y: float, radius: float) -> list[np.ndarray]:
    """The two factors of a Gaussian, down and across. Its place and radius are fractions of the frame."""
    sigma = radius * np.sqrt(image.shape[0] * image.shape[1])
    offsets = (np.arange(side) - round(at * (side - 1)) for side, at in zip(image.shape, (y, x), strict=False))
    return [np.exp(-0.5 * (offset / sigma) ** 2).astype(np.float32) for offset in offsets]


class Fault(NamedTuple):
    """A function that spoils an H × W × 3 image, and how strongly."""

    apply: Callable[[np.ndarray, float, Draws], np.ndarray]
    amounts: tuple[float, float, float]  # at strengths 1 to 3
    camera: str  # the one that it strikes, where there are two


FAULTS = {
    fault.apply.__name__: fault
    for fault in (
        Fault(low_light, (0.4, 0.2, 0.1), "visible"),
        Fault(haze, (0.5, 0.3, 0.18), "visible"),
        Fault(overexposure, (1.6, 2.4, 4), "visible"),
        Fault(night, (0.4, 0.25, 0.15), "visible"),
        Fault(glare, (0.2, 0.1, 0.05), "visible"),
        Fault(local_glare, (0.25, 0.1, 0.04), "visible"),
        Fault(night_mode, (0.7, 0.4, 0.25), "visible"),
        Fault(color_cast, (0.5, 0.25, 0.12), "visible"),
        Fault(flicker, (0.4, 0.15, 0.08), "visible"),
        Fault(defocus, (1, 2, 3.5), "both"),
        Fault(noise, (8, 16, 28), "both"),
        Fault(compression, (25, 12, 6), "both"),
        Fault(stripes, (5, 10, 20), "thermal"),
        Fault(gain_drift, (0.4, 0.2, 0.1), "thermal"),
        Fault(low_contrast, (0.4, 0.2, 0.1), "thermal"),
    )
}


@dataclass(frozen=True)
class Shift:
    """A camera fault at a strength, from some frame on."""

    name: str
    strength: int = _USUAL_STRENGTH
    start: int = 0  # the first frame that it strikes, counted from 0

    @classmethod
    def parse(cls, text: str) -> "Shift":
        """Reads NAME[:STRENGTH][@FRAME]."""
        parts = re.fullmatch(r"([a-z_-]+)(?::([1-3]))?(?:@(\d{1,9}))?", text.strip().lower())
        if parts is None:
            raise PuraError(f"{text}: write a shift as NAME[:STRENGTH][@FRAME], with a strength from 1 to 3")
        name = {known.replace("_", ""): known for known in FAULTS}.get(re.sub("[_-]", "", parts[1]))
        if name is None:
            raise unknown("shift", parts[1], FAULTS)
        return cls(name, int(parts[2] or _USUAL_STRENGTH), int(parts[3] or 0))

    @property
    def label(self) -> str:
        strength = "" if self.strength == _USUAL_STRENGTH else self.strength
        return f"{self.name}{strength}" + (f"@{self.start}" if self.start else "")

    @property
    def camera(self) -> str:
        return FAULTS[self.name].camera

    def __call__(self, image: np.ndarray, key: str, frame: int) -> np.ndarray:
        if frame < self.start:
            return image
        fault = FAULTS[self.name]
        changed = fault.apply(image, fault.amounts[self.strength - 1], Draws(key, frame - self.start))
        return cv2.convertScaleAbs(np.maximum(changed, 0))


def _number(key: str) -> int:
    return int.from_bytes(hashlib.sha256(key.encode(errors="surrogateescape")).digest()[:4], "little")


@functools.lru_cache(2)
def _noise_bank(size: int) -> np.ndarray:
    """Drawing a frame's noise anew would take longer than tracking it."""
    return np.random.RandomState(0).standard_normal(size).astype(np.float32)
