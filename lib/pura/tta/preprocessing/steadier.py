"""Undoing what a camera does from one frame to the next.

Two frames in a row show nearly the same scene. Once they are aligned, their pixels are labelled pairs for whatever
has changed in between: the exposure, the colours, the polarity, or a lamp.
"""

from typing import NamedTuple

import cv2
import numpy as np

from pura.media.images import channels_of
from pura.tta.preprocessing.color_transform import ColorTransform, fit_adjustment, fit_matrix, fit_shading
from pura.tta.preprocessing.light import quantiles_of

_THUMBNAIL = 64, 48
_COARSE = 8, 6
_WINDOW = cv2.createHanningWindow(_THUMBNAIL, cv2.CV_32F)
_CHANGE, _LEAST_CHANGE = 0.04, 1  # a change is this fraction of the picture's deviation, and so many grey levels more
_FIRST_CHANGE = 4  # steady video is left alone until it changes so many times as much
_EXPLAINED = 0.6  # a transform is taken if it leaves under this fraction of the difference
_SAME_SCENE = 0.4  # the least correlation between the details of a corrected frame and those of the one before
_WORTH_IT = 0.5  # a freer model is used if it leaves under this fraction of what the simpler one leaves
_MOST_CLIPPED = 0.15  # the fraction of clipped values up to which the freer models are tried
_GREY = 0.03  # a grey picture's channels differ by at most this fraction of its deviation
_MEMORY = 0.8  # the weight of the earlier frames in the reference, right after a change


class _Fit(NamedTuple):
    """A transform, what it makes of the picture that it was fitted on, and how far that is from the goal."""

    transform: ColorTransform
    result: np.ndarray
    error: float

    @classmethod
    def of(cls, transform: ColorTransform, source: np.ndarray, goal: np.ndarray) -> "_Fit":
        result = transform(source)
        return cls(transform, result, _distance(result, goal))


class Steadier:
    """Keeps one stream looking as it did before its camera changed.

    Attributes:
        transform: What undoes the change, or None while the camera is as it was.
    """

    def __init__(self, thumbnail: np.ndarray) -> None:
        self.transform: ColorTransform | None = None
        self._reference = thumbnail  # the scene as it should look
        self._steady = thumbnail  # the last frame that needed no transform
        self._before = thumbnail  # the frame before, as it came
        self._is_alert = False  # from a jump of the light until a frame needs no transform

    def observe(self, thumbnail: np.ndarray) -> None:
        """Updates `transform` for a new frame, given as its `small_picture`."""
        shown = self.transform(thumbnail) if self.transform else thumbnail
        least = _CHANGE * float(cv2.meanStdDev(self._reference)[1].max()) + _LEAST_CHANGE
        is_handled = self._handle_change(thumbnail, shown, least)
        self._before = thumbnail
        if is_handled:
            return
        if self.transform and self._is_nearer_steady(shown, thumbnail):
            self._reference = shown
        else:
            self.transform = None
            self._reference = self._steady = thumbnail
            self._is_alert = False

    def _handle_change(self, thumbnail: np.ndarray, shown: np.ndarray, least: float) -> bool:
        """Deals with a change of the camera. Returns False if there is none, or if the scene has changed instead."""
        needed = least if self._is_alert else _FIRST_CHANGE * least
        if _distance(_coarse(shown), _coarse(self._reference)) < needed:
            return False
        reference = _aligned(self._reference, thumbnail)
        source, goal, steady = _halved(thumbnail), _halved(reference), _halved(self._steady)
        difference = _distance(_halved(shown), goal)
        if difference < needed:
            return False
        is_grey = _is_grey(source)
        has_regained_color = not is_grey and _is_grey(goal) and not _is_grey(steady)
        raw_error = _distance(source, goal)
        if is_grey:
            goal, steady = _greyed(goal), _greyed(steady)
        fit = _best_fit(source, goal, steady, good_enough=least)
        if self.transform and (has_regained_color or raw_error < fit.error + _LEAST_CHANGE):
            self.transform = None
            self._reference = thumbnail
            return True
        is_explained = fit.error < _EXPLAINED * difference and _edge_correlation(fit.result, goal) > _SAME_SCENE
        if not is_explained:
            if _light_distance(source, _halved(self._before)) < max(needed, _FIRST_CHANGE * least / 2):
                return False
            # One jump may be a cut. After a second one, or under a known fault, it is the camera that is unsteady.
            if not self._is_alert:
                self._is_alert = True
                return True
        self.transform = fit.transform
        self._is_alert = True
        if _distance(reference, self._steady) < _FIRST_CHANGE * least:  # the view is still the same
            reference = cv2.addWeighted(reference, _MEMORY, self._steady, 1 - _MEMORY, 0)
        self._reference = cv2.addWeighted(reference, _MEMORY, fit.transform(thumbnail), 1 - _MEMORY, 0)
        return True

    def _is_nearer_steady(self, shown: np.ndarray, thumbnail: np.ndarray) -> bool:
        """Whether the transform still does good. It does not once an automatic exposure has slowly recovered."""
        return _light_distance(shown, self._steady) < _light_distance(thumbnail, self._steady) + _LEAST_CHANGE


def small_picture(frame: np.ndarray, channels: slice = slice(None)) -> np.ndarray:
    """A 48 × 64 × 3 thumbnail of some channels of a frame. Each of its pixels is the mean of four."""
    width, height = _THUMBNAIL
    grid = np.atleast_3d(cv2.resize(frame, (2 * width, 2 * height), interpolation=cv2.INTER_NEAREST))
    return _halved(as_rgb(grid, channels))


def as_rgb(frame: np.ndarray, channels: slice) -> np.ndarray:
    """One or three channels of a frame, as three."""
    image = channels_of(frame, channels)
    return image if image.shape[2] == 3 else image[..., :1].repeat(3, 2)


def _best_fit(source: np.ndarray, goal: np.ndarray, steady: np.ndarray, good_enough: float) -> _Fit:
    """The simplest transform that is about as good as any: an adjustment, any map of the colours, or one with shading.

    Freer models follow noise and motion too, and paint them into the picture.
    """
    best = _Fit.of(ColorTransform(None, fit_adjustment(source, goal, steady)), source, goal)
    # Where much has been clipped, a freer model only invents what is lost.
    if best.error < good_enough or _clipped_share(source) > _MOST_CLIPPED:
        return best
    wanted = quantiles_of(steady)
    for is_shaded in (False, True):
        shading = fit_shading(source, goal) if is_shaded else None
        transform = ColorTransform(shading, fit_matrix(shading(source) if shading else source, goal))
        transform.restore_quantiles(source, wanted)
        fit = _Fit.of(transform, source, goal)
        if fit.error < _WORTH_IT * best.error:
            best = fit
        if best.error < good_enough:
            break
    return best


def _clipped_share(picture: np.ndarray) -> float:
    """The fraction of the values that are at the picture's lowest or highest level."""
    return np.count_nonzero((picture == picture.min()) | (picture == picture.max())) / picture.size


def _edge_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """How alike two pictures' details are. Any two scenes can be given the same broad light."""
    details = [_laplacian(picture).ravel() for picture in (first, second)]
    return float(details[0] @ details[1] / (np.linalg.norm(details[0]) * np.linalg.norm(details[1]) + 1))


def _aligned(reference: np.ndarray, thumbnail: np.ndarray) -> np.ndarray:
    """The reference, moved as the camera has moved. Edges are compared, since they outlast any change of the light."""
    (x, y), response = cv2.phaseCorrelate(np.abs(_laplacian(reference)), np.abs(_laplacian(thumbnail)), _WINDOW)
    if response < 0.15 or max(abs(x), abs(y)) < 0.5:
        return reference
    shift = np.array([[1, 0, round(x)], [0, 1, round(y)]], np.float32)
    return cv2.warpAffine(reference, shift, _THUMBNAIL, flags=cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)


def _laplacian(picture: np.ndarray) -> np.ndarray:
    return cv2.Laplacian(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), cv2.CV_32F, ksize=3)


def _halved(picture: np.ndarray) -> np.ndarray:
    return cv2.resize(picture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def _coarse(picture: np.ndarray) -> np.ndarray:
    return cv2.resize(picture, _COARSE, interpolation=cv2.INTER_AREA)


def _distance(first: np.ndarray, second: np.ndarray) -> float:
    """The mean absolute difference between two pictures, in grey levels."""
    return cv2.norm(first, second, cv2.NORM_L1) / first.size


def _light_distance(first: np.ndarray, second: np.ndarray) -> float:
    """The mean difference between two pictures' quantiles, in grey levels. Motion hardly changes it."""
    return float(np.abs(quantiles_of(first) - quantiles_of(second)).mean())


def _is_grey(picture: np.ndarray) -> bool:
    values = picture.astype(np.float32)
    return bool(np.abs(np.diff(values)).mean() <= _GREY * values.std())


def _greyed(picture: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
