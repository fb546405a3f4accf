"""Giving a faint or dark picture the usual contrast, where its target needs that."""

import math

import cv2
import numpy as np

from pura.tta.preprocessing.light import GREY_LEVELS, MOST_GAIN, fade, quantiles_of

_FADE_IN, _FADE_IN_FOR_NORMALIZED_CROPS = (80, 55), (50, 30)  # the range at which spreading begins, and is full
_FADE_IN_UNDER_VEIL = 110, 70
_VEILED_ABOVE = 120  # a veil has lifted even the darkest values around the target above this
_STANDS_OUT = 20, 5  # grey levels beyond its background's own range at which a target needs no help, and all
_GRID = 24  # a window is sampled at so many pixels a side
_BLACK, _RANGE = 12, 220
_MOST_NOISE = 24  # the deviation, in grey levels, to which noise may be raised
_NOISE_RANGE = 5  # noise alone spans about so many of its deviations


class Contrast:
    """Chooses one stream's tone curve in each frame.

    Whether a curve is needed, and how steep it may be, follows from the whole frame and from the first one, whose box
    is true. So a box that has slipped onto plain ground can neither call for a curve nor steepen it.
    """

    def __init__(self, image: np.ndarray, box: np.ndarray | None, normalized: bool) -> None:
        """Measures the first frame. `normalized` says that the tracker brings each crop to one contrast by itself."""
        self.fade_in = _FADE_IN_FOR_NORMALIZED_CROPS if normalized else _FADE_IN
        self.first_extremes = _extremes(image)
        self.first_prominence = 0 if box is None else _prominence(image, box)
        # A fault around the target alone, such as a glare, does not show in the whole frame's range.
        around = _quantiles_around(image, box)
        self.first_range = _range(around)
        is_veiled = around.min() > _VEILED_ABOVE and not normalized
        if is_veiled:
            self.fade_in = _FADE_IN_UNDER_VEIL
        self.local_need = fade(self.first_range, *(self.fade_in if is_veiled else _FADE_IN_FOR_NORMALIZED_CROPS))

    def curve_for(self, image: np.ndarray, thumbnail: np.ndarray, box: np.ndarray | None) -> np.ndarray | None:
        """The 256 × 1 curve for an image, or None if it needs none. `box` is the target's in the frame before."""
        whole = quantiles_of(thumbnail)
        need = max(fade(_spread(whole), *self.fade_in), self.local_need)
        if not need:
            return None
        prominence = self.first_prominence * min(_extremes(image) / self.first_extremes, 1)
        around = _quantiles_around(image, box)
        strength = min(need, fade(_spread(around), *self.fade_in)) * fade(prominence, *_STANDS_OUT)
        if not strength:
            return None
        noise = _noise_of(image)
        if _range(whole) < _NOISE_RANGE * noise / 2:  # a thumbnail has half the noise
            return None
        most_gain = min(MOST_GAIN, _MOST_NOISE / max(noise, 0.1))
        least_span = max(_RANGE / most_gain, min(_range(whole), self.first_range))
        return GREY_LEVELS + strength * (_spreading_curve(around, least_span) - GREY_LEVELS)


def _range(quantiles: np.ndarray) -> float:
    return float((quantiles[-1] - quantiles[0]).max())


def _spread(quantiles: np.ndarray) -> float:
    """The range of the values. Under a dark median, a few lamps do not count as contrast."""
    return min(_range(quantiles), 2 * float(quantiles[len(quantiles) // 2].max()))


def _extremes(image: np.ndarray) -> float:
    """The range from the darkest value to the brightest, plus 1. Unlike quantiles, it includes a tiny target."""
    darkest, brightest, _, _ = cv2.minMaxLoc(np.ascontiguousarray(image[::2, ::2, image.shape[2] // 2]))
    return brightest - darkest + 1


def _noise_of(image: np.ndarray) -> float:
    """The deviation of an image's noise, from the differences between neighbours in some of its rows."""
    rows = image[:: max(len(image) // 8, 1), :, image.shape[2] // 2]
    steps = np.abs(np.diff(rows.astype(np.int16))).ravel()
    # Most steps are noise and the largest are edges. For normal noise, the smaller nine tenths average 0.93 deviations.
    smaller = np.sort(steps, kind="stable")[: 9 * len(steps) // 10]
    return float(smaller.mean()) / 0.93 if len(smaller) else 0


def _prominence(image: np.ndarray, box: np.ndarray) -> float:
    """By how many grey levels the target's brightest or darkest part stands out beyond its background's range."""
    inside = _window(image, box, margin=0)
    around = _window(image, box)
    is_background = np.zeros(image.shape[:2], bool)
    is_background[around] = True
    is_background[inside] = False
    if not is_background.any():
        return 0
    low, middle, high = np.percentile(image[around][is_background[around]], [10, 50, 90], axis=0)
    darkest, brightest = np.percentile(image[inside], [5, 95], axis=(0, 1))
    return float((np.maximum(brightest - middle, middle - darkest) - (high - low)).max())


def _quantiles_around(image: np.ndarray, box: np.ndarray | None) -> np.ndarray:
    """The quantiles in the window around a box, or without one in the whole image."""
    if box is not None:
        image = image[_window(image, box)]
    return quantiles_of(np.atleast_3d(cv2.resize(image, (_GRID, _GRID), interpolation=cv2.INTER_NEAREST)))


def _window(image: np.ndarray, box: np.ndarray, margin: float = 1) -> tuple[slice, slice]:
    """The rows and columns of a box, with a margin of so many target sizes."""
    x, y, w, h = box.tolist()
    margins = 2 * margin * math.sqrt(w * h)
    return _span(y + h / 2, h + margins, image.shape[0]), _span(x + w / 2, w + margins, image.shape[1])


def _span(center: float, length: float, limit: int) -> slice:
    center = min(max(center, 0), limit - 1)
    return slice(max(int(center - length / 2), 0), int(center + length / 2) + 1)


def _spreading_curve(quantiles: np.ndarray, least_span: float) -> np.ndarray:
    """Maps the range of `quantiles` to the usual one, bent as far as it takes to lift their mean to mid-grey."""
    darkest = quantiles[0].min()
    brightest = quantiles[-1].max()
    span = max(brightest - darkest, least_span)
    black = max((darkest + brightest - span) / 2, 0)
    mean = max(quantiles.mean() - black, 2) / span
    bend = max(1 / mean - 2, 0)
    relative = (GREY_LEVELS - black) / span
    return _BLACK + _RANGE * relative * (1 + bend) / (1 + bend * np.maximum(relative, 0))
