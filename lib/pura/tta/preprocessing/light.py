"""Measures of an image's light."""

import math
from typing import NamedTuple

import cv2
import numpy as np

GREY_LEVELS = np.arange(256, dtype=np.float32)[:, None]
MOST_GAIN = 16  # beyond it there is only noise
_RANKS = np.array([0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98])
_THUMBNAIL = 64, 48
_CLIPPED = 0.005  # the fraction of pixels below the black point, and above the white point
_USUAL_MEAN, _USUAL_VARIANCE = 114, 58**2  # ImageNet's


class Light(NamedTuple):
    """The black point, white point, mean and variance of an image's values, over all its channels."""

    black: float
    white: float
    mean: float
    variance: float

    @classmethod
    def of(cls, image: np.ndarray) -> "Light":
        """Measures an array of uint8 values."""
        counts = cv2.calcHist([image.reshape(-1, 1)], [0], None, [256], [0, 256]).ravel()
        black, white = counts.cumsum().searchsorted([_CLIPPED * image.size, (1 - _CLIPPED) * image.size]).tolist()
        mean = float(counts @ GREY_LEVELS[:, 0]) / image.size
        mean_square = float(counts @ GREY_LEVELS[:, 0] ** 2) / image.size
        return cls(black, white, mean, max(mean_square - mean**2, 0))

    @property
    def shift(self) -> float:
        """How far the mean lies from that of usual images, in their variance, plus the log of the contrast lost."""
        moved = (self.mean - _USUAL_MEAN) ** 2 / _USUAL_VARIANCE
        contrast_lost = -math.log(self.variance / _USUAL_VARIANCE + 1e-4) / 2
        return max(moved + contrast_lost, 0)


def thumbnail_of(frame: np.ndarray) -> np.ndarray:
    """A 48 × 64 × C grid of the frame's pixels."""
    return np.atleast_3d(cv2.resize(frame, _THUMBNAIL, interpolation=cv2.INTER_NEAREST))


def quantiles_of(picture: np.ndarray) -> np.ndarray:
    """Seven quantiles of each channel of a small H × W × C picture in uint8, from 2% to 98%, as 7 × C."""
    ordered = np.sort(picture.reshape(-1, picture.shape[2]).T, kind="stable")
    return ordered[:, (_RANKS * ordered.shape[1]).astype(int)].T.astype(np.float32)


def fade(value: float, start: float, full: float) -> float:
    """A weight that goes linearly from 0 at `start` to 1 at `full`, and stays within those."""
    return min(max((value - start) / (full - start), 0.0), 1.0)


def gain_at(curve: np.ndarray | None, level: float) -> float:
    """A tone curve's slope at a grey level. Without a curve it is 1."""
    if curve is None:
        return 1.0
    below = min(int(level), 254)
    return float((curve[below + 1] - curve[below]).mean())
