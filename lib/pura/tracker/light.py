"""Measuring the light of one stream's image, and the curves that correct it."""

import math
from typing import NamedTuple

import cv2
import numpy as np

LEVELS = np.arange(256, dtype=np.float32)[:, None]
_CLIPPED = 0.005  # of the pixels, at each end
_RANGE, _MIDDLE, _MOST_GAIN = 220, 122, 8
_MEAN_AFTER_TONE = 0.5  # of the range
_USUAL_MEAN, _USUAL_VARIANCE = 114, 58**2  # ImageNet's


class Light(NamedTuple):
    black: float
    white: float
    mean: float
    variance: float
    whites: np.ndarray  # of each channel

    @classmethod
    def of(cls, thumbnail: np.ndarray) -> "Light":
        counts = np.stack(
            [cv2.calcHist([thumbnail], [at], None, [256], [0, 256]).ravel() for at in range(thumbnail.shape[2])]
        )
        each = counts.cumsum(1)
        below, total = each.sum(0), thumbnail.size
        black, white = below.searchsorted([_CLIPPED * total, (1 - _CLIPPED) * total]).tolist()
        mean, square = (counts.sum(0) @ np.hstack([LEVELS, LEVELS**2]) / total).tolist()
        return cls(black, white, mean, max(square - mean**2, 0), (each < (1 - 2 * _CLIPPED) * each[0, -1]).sum(1))

    @property
    def shift(self) -> float:
        """How far the mean has left that of usual images, in their variance, plus the log of the contrast lost."""
        return max(
            (self.mean - _USUAL_MEAN) ** 2 / _USUAL_VARIANCE - math.log(self.variance / _USUAL_VARIANCE + 1e-4) / 2, 0
        )


def fade(value: float, start: float, full: float) -> float:
    """From 0 at `start` to 1 at `full`."""
    return min(max((value - start) / (full - start), 0.0), 1.0)


def stretched(values: np.ndarray, light: Light, strength: float) -> np.ndarray:
    gain = min(_RANGE / max(light.white - light.black, 1), _MOST_GAIN)
    return values + strength * (_MIDDLE + gain * (values - (light.black + light.white) / 2) - values)


def toned(values: np.ndarray, light: Light) -> np.ndarray:
    """Black to white over the whole range, bent as far as it takes to lift the mean to a usual one."""
    span = max(light.white - light.black, 8)
    mean, relative = max(light.mean - light.black, 2) / span, np.maximum(values - light.black, 0) / span
    bend = max((_MEAN_AFTER_TONE - mean) / (mean * (1 - _MEAN_AFTER_TONE)), 0)
    return _MIDDLE + _RANGE * (relative * (1 + bend) / (1 + bend * relative) - 0.5)


def channel_gains(light: Light) -> np.ndarray | None:
    """Those that undo a strong colour cast, if there is one."""
    whites = np.maximum(light.whites - light.black, 0) + 3
    strength = fade(whites.min() / whites.max(), 0.5, 0.35)
    return np.minimum(whites.max() / whites, _MOST_GAIN) ** strength if strength else None


def without_veil(image: np.ndarray, thumbnail: np.ndarray, black: float, strength: float) -> np.ndarray:
    """Even out a bright veil. The darkest value around a place tells its thickness (He et al., CVPR 2009)."""
    darkest = cv2.erode(thumbnail.min(2), np.ones((15, 15), np.uint8)).astype(np.float32)
    room = max(255 - black, 1)
    gain = room / np.maximum(255 - cv2.GaussianBlur(darkest, (0, 0), 6), room / 4)
    gains = cv2.resize(cv2.merge([1 + strength * (gain - 1)] * image.shape[2]), image.shape[1::-1])
    return np.atleast_3d(cv2.bitwise_not(cv2.multiply(cv2.bitwise_not(image), gains, dtype=cv2.CV_8U)))
