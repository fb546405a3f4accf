"""Auto keeps the light around the target steady and usable, without knowing what has gone wrong with it.

It measures quantiles of each channel around the last box, and has two rules. When those jump, tone curves undo the
jump. When they span few grey levels, a further curve spreads them over the usual range.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from pura.preprocessing.light import GREY_LEVELS, fade, gain_at, shift_of
from pura.preprocessing.preprocessor import Preprocessor, stream_channels, through_curves

_WINDOW_FACTOR = 3  # the side of the window that is measured, in target sizes
_LEAST_WIDE = 0.4  # of the frame's sides: in a smaller window, passing objects would look like jumps of the light
_GRID = 24  # a window is sampled at so many pixels a side
_RANKS = (np.array([0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98]) * _GRID**2).astype(int)
_MEDIAN = len(_RANKS) // 2
_JUMP = 0.2  # the mean change of a channel's quantiles, as a fraction of their range
_FLATTEST = 0.7  # a matching curve's least slope, as a fraction of its overall gain
_NOISE_FLOOR = 10  # grey levels that are added to that range
_FADE_IN, _FADE_IN_FOR_NORMALIZED_CROPS = (110, 70), (50, 30)  # the range at which spreading begins, and is full
_BLACK, _RANGE, _MOST_GAIN = 12, 220, 16


@dataclass(eq=False, repr=False)
class Auto(Preprocessor):
    """Our default method. `normalized_crops` is for a tracker that brings each crop to one contrast by itself."""

    normalized_crops: bool = False

    revision = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        self._signals = {"shift": 0.0, "gain": 1.0}

    def start(self, frame: np.ndarray, box: np.ndarray | None) -> None:
        height, width = frame.shape[:2]
        self._box = box if box is not None and _is_usable(box) else np.array([0, 0, width, height], float)
        self._before = _quantiles(frame, self._box, _LEAST_WIDE)
        self._steadiers = [_Steadier(self._before[:, channels]) for channels in stream_channels(frame)]

    def correct(self, frame: np.ndarray) -> np.ndarray:
        wide = _quantiles(frame, self._box, _LEAST_WIDE)
        near = _quantiles(frame, self._box)
        curves: list[np.ndarray | None] = []
        gains = [1.0]
        for channels, steadier in zip(stream_channels(frame), self._steadiers, strict=True):
            curve = steadier.curve_for(self._before[:, channels], wide[:, channels])
            if wide[:, channels].any():  # a missing stream stays black
                curve = self._with_contrast(curve, near[:, channels])
            curves.append(curve)
            gains.append(gain_at(curve, near[_MEDIAN, channels.start]))
        self._frame = frame
        self._before = wide
        self._signals = {"shift": shift_of(frame), "gain": max(gains)}
        return through_curves(frame, curves)

    def follow(self, box: np.ndarray) -> None:
        """The next frame is compared with this one in the same window, so a box that moves is no jump."""
        if _is_usable(box):
            self._box = box
            self._before = _quantiles(self._frame, box, _LEAST_WIDE)

    def signals(self) -> dict[str, float]:
        """The largest `shift` from usual light among the streams, and the largest `gain` around the target."""
        return self._signals

    def _with_contrast(self, curve: np.ndarray | None, quantiles: np.ndarray) -> np.ndarray | None:
        """`curve`, followed by one that spreads the values around the target if they need that."""
        uncorrected = quantiles
        quantiles = _mapped(uncorrected, curve)
        # Under a dark median, a few lamps must not count as contrast.
        spread = min((quantiles[-1] - quantiles[0]).max(), 2 * quantiles[_MEDIAN].max())
        strength = fade(spread, *(_FADE_IN_FOR_NORMALIZED_CROPS if self.normalized_crops else _FADE_IN))
        if not strength:
            return curve
        values = GREY_LEVELS if curve is None else curve
        # Both curves together stay within the largest gain, beyond which there is only noise.
        gain_so_far = max(np.ptp(quantiles, axis=0).max() / (np.ptp(uncorrected, axis=0).max() + 1), 1)
        return values + strength * (_spread_out(values, quantiles, _MOST_GAIN / gain_so_far) - values)


class _Steadier:
    """Undoes sudden changes of one stream's light. `template` has its quantiles in the first frame."""

    def __init__(self, template: np.ndarray) -> None:
        self.template = template
        self.steady = template  # the quantiles before the jump that `curve` undoes
        self.curve: np.ndarray | None = None

    def curve_for(self, before: np.ndarray, now: np.ndarray) -> np.ndarray | None:
        """The 256 × channels curve for a frame, given one window's quantiles in the frame before and in this one."""
        if not now.any():  # a missing stream is no change of the light
            return None
        if not self.template.any():
            self.template = now
        if before.any() and _distance(before, now) > _JUMP:
            if self.curve is None:
                self.steady = before
            self.curve = _matching_curve(now, self.steady) if _distance(self.steady, now) > _JUMP else None
        # A curve is kept only while it brings the picture nearer to the template's.
        corrected = _mapped(now, self.curve)
        if self.curve is not None and _distance(self.template, corrected) >= _distance(self.template, now):
            self.curve = None
        return self.curve


def _is_usable(box: np.ndarray) -> bool:
    return math.isfinite(box.sum()) and box[2] > 0 and box[3] > 0


def _quantiles(frame: np.ndarray, box: np.ndarray, least_fraction: float = 0) -> np.ndarray:
    """Quantiles × channels in the window around a box, widened to at least this fraction of the frame."""
    height, width = frame.shape[:2]
    x, y, w, h = box.tolist()
    margins = (_WINDOW_FACTOR - 1) * math.sqrt(w * h)
    rows = _span(y + h / 2, max(h + margins, least_fraction * height), height)
    columns = _span(x + w / 2, max(w + margins, least_fraction * width), width)
    pixels = cv2.resize(frame[rows, columns], (_GRID, _GRID), interpolation=cv2.INTER_NEAREST)
    return np.sort(pixels.reshape(_GRID**2, -1), 0, kind="stable")[_RANKS].astype(np.float32)


def _span(center: float, length: float, limit: int) -> slice:
    center = min(max(center, 0), limit - 1)
    return slice(max(int(center - length / 2), 0), int(center + length / 2) + 1)


def _mapped(quantiles: np.ndarray, curve: np.ndarray | None) -> np.ndarray:
    return quantiles if curve is None else np.take_along_axis(curve, quantiles.astype(int), 0)


def _distance(first: np.ndarray, second: np.ndarray) -> float:
    """How far the quantiles of the most changed channel lie apart, as a fraction of the smaller range."""
    spread = np.minimum(first[-1] - first[0], second[-1] - second[0]).max() + _NOISE_FLOOR
    return float(np.abs(first - second).sum(0).max() / len(first) / spread)


def _matching_curve(quantiles: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """For each channel, the piecewise linear curve that takes `quantiles` to `wanted`, within the largest gain."""
    curves = []
    for source, goal in zip(quantiles.T, wanted.T, strict=True):
        gain = min((goal.std() + 1) / (source.std() + 1), _MOST_GAIN)
        # Each step gets one more grey level, so that equal quantiles give no vertical line.
        runs = np.diff(source) + 1
        # A flat step would wipe out the target's detail together with the noise.
        rises = (np.diff(goal) + 1).clip(_FLATTEST * gain * runs, _MOST_GAIN * runs)
        xs = np.concatenate([[0], runs.cumsum()]) + source[0] - len(runs) / 2
        ys = np.concatenate([[0], rises.cumsum()])
        ys += goal.mean() - ys.mean()
        # Beyond the outer quantiles, it goes on at the overall gain.
        reach = 256 * gain
        curves.append(
            np.interp(GREY_LEVELS[:, 0], [xs[0] - 256, *xs, xs[-1] + 256], [ys[0] - reach, *ys, ys[-1] + reach])
        )
    return np.stack(curves, 1).astype(np.float32)


def _spread_out(values: np.ndarray, quantiles: np.ndarray, most_gain: float) -> np.ndarray:
    """Maps the range of `quantiles` to the usual one, bent as far as it takes to lift their mean to mid-grey."""
    darkest = quantiles[0].min()
    brightest = quantiles[-1].max()
    span = max(brightest - darkest, _RANGE / most_gain)
    black = max((darkest + brightest - span) / 2, 0)
    mean = max(quantiles.mean() - black, 2) / span
    bend = max(1 / mean - 2, 0)
    relative = (values - black) / span
    return _BLACK + _RANGE * relative * (1 + bend) / (1 + bend * np.maximum(relative, 0))
