"""Finding, from what moves in both, how much later the thermal recording began."""

import contextlib
import itertools
from dataclasses import replace

import cv2
import numpy as np

from pura.footage.pairing import Footage
from pura.media.images import to_rgb

_LOOKED_AT, _LONGEST_LAG = 8, 3  # seconds
_SMALL, _CELLS = (96, 72), (12, 9)
_FEWEST_FRAMES = 30
_LEAST_CORRELATION = 0.3
_LEAST_LEAD = 1.6  # the best lag's correlation over that with no lag, and over that of any other peak
_PEAK_WIDTH = 0.25  # seconds


def estimate_offset(footage: Footage) -> float | None:
    """The `offset` in seconds that brings two recordings into step, or None unless their motion clearly shows one."""
    footage = replace(footage)
    visible, thermal = [], []
    with contextlib.closing(footage.pairs()) as pairs:
        for pair in itertools.takewhile(lambda pair: pair.time < footage.start + _LOOKED_AT, pairs):
            if pair.visible is None or pair.thermal is None:
                break
            visible.append(_small_grey(pair.visible))
            thermal.append(_small_grey(pair.thermal))
    reach = min(round(_LONGEST_LAG * footage.rate), len(visible) - _FEWEST_FRAMES, len(visible) // 2)
    if reach < 2:
        return None
    lags = np.arange(-reach, reach + 1)
    visible_motion, thermal_motion = _motion(visible), _motion(thermal)
    correlations = np.array([_correlation(visible_motion, thermal_motion, lag) for lag in lags.tolist()])
    best = int(correlations.argmax())
    elsewhere = np.abs(lags - lags[best]) > _PEAK_WIDTH * footage.rate
    rival = max(correlations[reach], correlations[elsewhere].max(initial=0))
    if abs(lags[best]) < 2 or correlations[best] < max(_LEAST_CORRELATION, _LEAST_LEAD * rival):
        return None
    return float(lags[best] / footage.rate)


def _small_grey(image: np.ndarray) -> np.ndarray:
    sampled = cv2.resize(image, (4 * _SMALL[0], 4 * _SMALL[1]), interpolation=cv2.INTER_NEAREST)
    grey = cv2.cvtColor(to_rgb(sampled), cv2.COLOR_RGB2GRAY).astype(np.float32)
    return cv2.resize(grey, _SMALL, interpolation=cv2.INTER_AREA)


def _motion(images: list[np.ndarray]) -> np.ndarray:
    """Frames × cells: how much each part of the picture changes, less what it usually does around that time."""
    changes = (np.abs(later - earlier) for earlier, later in itertools.pairwise(images))
    cells = np.sqrt([cv2.resize(change, _CELLS, interpolation=cv2.INTER_AREA).ravel() for change in changes])
    return cv2.blur(cells, (1, 3)) - cv2.blur(cells, (1, 21))


def _correlation(visible: np.ndarray, thermal: np.ndarray, lag: int) -> float:
    """The correlation of thermal's frames with the visible ones that come `lag` later."""
    first = visible[max(lag, 0) : len(visible) + min(lag, 0)]
    second = thermal[max(-lag, 0) : len(thermal) - max(lag, 0)]
    return float((first * second).sum() / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-9))
