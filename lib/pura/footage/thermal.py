"""A thermal stream as it comes, made into the 8-bit, white-hot images that trackers are trained on."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike

from pura.errors import unknown
from pura.footage.palettes import PaletteUndoer
from pura.media.images import as_array
from pura.tracker.crops import Region

POLARITIES = ("auto", "white_hot", "black_hot")
_SURROUNDINGS = 4  # times the target's side
_REACH = 6  # deviations of the surroundings, beyond which a fire or the sky is clipped
_MARGIN = 0.25
_RATE = 0.05


class ThermalView:
    """Turns one stream's thermal images into the 8-bit, white-hot ones that trackers are trained on.

    Call it with each image, and with the targets' latest x, y, w, h in that image's pixels.

    Args:
        polarity: `white_hot`, `black_hot`, or `auto` to invert the image if the target starts out dark.
    """

    def __init__(self, polarity: str = "auto") -> None:
        if polarity not in POLARITIES:
            raise unknown("polarity", polarity, POLARITIES)
        self.inverts = None if polarity == "auto" else polarity == "black_hot"
        self.undo_palette = PaletteUndoer()
        self.window: np.ndarray | None = None  # the values that become black and white

    def __call__(self, image: Any, boxes: ArrayLike) -> np.ndarray:
        return self.shown(self.undo_palette(as_array(image)), boxes)

    def shown(self, image: np.ndarray, boxes: ArrayLike) -> np.ndarray:
        if image.dtype == np.uint8 and self.inverts is not None:
            return 255 - image if self.inverts else image
        views = [view for box in np.reshape(boxes, (-1, 4)) if (view := _target_and_surroundings(image, box))]
        if self.inverts is None:
            brighter_by = sum(inside.mean() - np.median(around) for inside, around in views)
            if brighter_by:
                self.inverts = bool(brighter_by < 0)
        if image.dtype != np.uint8:
            low, high = self._follow(views or [_whole_scene(image)])
            stretched = (image - np.float32(low)) * np.float32(255 / max(high - low, 1e-12))
            image = cv2.convertScaleAbs(np.fmax(stretched, 0).clip(max=255))
        return 255 - image if self.inverts else image

    def _follow(self, views: Sequence[tuple[np.ndarray, ...]]) -> np.ndarray:
        ranges = np.array([_range_of(*view) for view in views])
        wanted = np.array([ranges.min(), ranges.max()])
        wanted += _MARGIN * np.ptp(wanted) * np.array([-1, 1])
        # A sensor that recalibrates may leave the window at once. Otherwise it moves slowly, however hot the news.
        if self.window is None or not self.window[0] < np.median(views[0][1]) < self.window[1]:
            self.window = wanted
        span = np.ptp(self.window)
        self.window = self.window + _RATE * (wanted - self.window).clip(-span, span)
        return self.window


def _target_and_surroundings(image: np.ndarray, box: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    region = Region.around(box, _SURROUNDINGS)
    inside = _values(image, *box)
    around = _values(image, region.left, region.top, region.side, region.side)
    return (inside, around) if inside.size and around.size else None


def _whole_scene(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What stands in for a target and its surroundings where there is none. A fire must not set the range."""
    scene = image[::8, ::8]
    scene = scene[np.isfinite(scene)] if np.isfinite(scene).any() else np.zeros(1)
    is_flat = np.median(np.abs(scene - np.median(scene))) == 0
    return scene if is_flat else np.median(scene, keepdims=True), scene


def _values(image: np.ndarray, x: float, y: float, w: float, h: float) -> np.ndarray:
    left, top, right, bottom = (max(round(edge), 0) for edge in (x, y, x + w, y + h))
    values = image[top : bottom : int(h) // 64 + 1, left : right : int(w) // 64 + 1]
    return values[np.isfinite(values)]


def _range_of(inside: np.ndarray, around: np.ndarray) -> tuple[float, float]:
    middle = np.median(around)
    deviations = np.abs(around - middle)
    usual = around[deviations <= _REACH * 1.48 * np.median(deviations)]
    lowest, highest = np.percentile(usual, [1, 99])
    dark, bright = np.percentile(inside, [3, 97])
    return min(lowest, dark), max(highest, bright)
