"""What has happened between two unlike pictures of one camera: a pan, a jump in zoom, or a cut."""

from typing import NamedTuple

import cv2
import numpy as np

PICTURE_SIZE = 160, 120  # of the grey pictures that are compared
_COARSE = 16, 12
_ZOOMS = 1.14 ** np.arange(2, 17)  # 1.3 to 8
_FINE = 1.14 ** np.array([-0.66, -0.33, 0.33, 0.66])
_PEAK, _FAR = 0.15, 0.35  # how much better a zoom must fit than those that are so far away, as a logarithm
_PANNED_PART = 0.6  # of the picture's side, which a pan leaves in view
_SAME_SCENE, _ZOOMED, _CLEARLY_BETTER, _UNRELATED = 0.75, 0.7, 0.2, 0.4  # correlations of detail


class Jump(NamedTuple):
    """A sudden change of a stream's view."""

    kind: str | None  # zoom or cut; None if it is unclear
    mapping: np.ndarray | None = None  # 3 × 3, from the earlier picture to the later, in fractions of their sides


def jump_between(before: np.ndarray, after: np.ndarray) -> Jump | None:
    """The jump between two small grey pictures, or None if they show the same scene at the same scale."""
    panned = max(_kept_in_view(before, after), _kept_in_view(after, before))
    if panned > _SAME_SCENE:
        return None
    score, mapping = _best_zoom(before, after)
    out_score, out_mapping = _best_zoom(after, before)
    if max(score, out_score) > max(_ZOOMED, panned + _CLEARLY_BETTER):
        return Jump("zoom", mapping if score > out_score else np.linalg.inv(out_mapping))
    return Jump("cut" if panned < _UNRELATED and are_unrelated(before, after) else None)


def are_unrelated(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether two grey pictures differ even in their broad layout, whatever their light."""
    return coarse_correlation(before, after) < _UNRELATED


def share_details(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether two grey pictures have any details in common at the same places."""
    return correlation(_detail(before.astype(np.float32)), _detail(after.astype(np.float32))) > _UNRELATED / 2


def coarse_correlation(before: np.ndarray, after: np.ndarray) -> float:
    """The correlation of two grey pictures' broad layouts, from −1 to 1."""
    return correlation(*(cv2.resize(picture, _COARSE, interpolation=cv2.INTER_AREA) for picture in (before, after)))


def correlation(first: np.ndarray, second: np.ndarray) -> float:
    """The correlation of two images of one size, from −1 to 1."""
    first, second = first - first.mean(), second - second.mean()
    return float((first * second).sum() / (np.sqrt((first * first).sum() * (second * second).sum()) + 1e-6))


def _detail(picture: np.ndarray) -> np.ndarray:
    """The picture without its smooth part, which fits anywhere in a sky."""
    return cv2.GaussianBlur(picture, (0, 0), 0.8) - cv2.GaussianBlur(picture, (0, 0), 4)


def _kept_in_view(before: np.ndarray, after: np.ndarray) -> float:
    top, left = (round(side * (1 - _PANNED_PART) / 2) for side in after.shape)
    return float(cv2.matchTemplate(_detail(before), _detail(after)[top:-top, left:-left], cv2.TM_CCOEFF_NORMED).max())


def _best_zoom(wide: np.ndarray, close: np.ndarray) -> tuple[float, np.ndarray]:
    """How well `close` fits into `wide`, and the mapping from `wide` to it."""
    detail = _detail(wide)

    def fit(zoom: float) -> tuple[float, float, tuple[int, ...]]:
        size = [round(side / zoom) for side in close.shape[::-1]]
        patch = cv2.resize(close, size, interpolation=cv2.INTER_AREA)
        _, score, _, (x, y) = cv2.minMaxLoc(cv2.matchTemplate(detail, _detail(patch), cv2.TM_CCOEFF_NORMED))
        # Checked with both filtered alike, and the fewer pixels the less it proves.
        there = wide[y : y + size[1], x : x + size[0]]
        score = min(correlation(_detail(there), _detail(patch)), correlation(there, patch))
        return score - 2 / np.sqrt(patch.size), zoom, (x, y, *size)

    fits = list(map(fit, _ZOOMS))
    best = max(fits)
    score, _, (x, y, width, height) = max(best, *map(fit, best[1] * _FINE))
    # A horizon fits at every zoom, and so proves none.
    far_scores = [other for other, zoom, _ in fits if abs(np.log(zoom / best[1])) > _FAR]
    if score < _PEAK + max(far_scores):
        score = 0
    across, down = close.shape[1] / width, close.shape[0] / height
    return score, np.array([[across, 0, -x / width], [0, down, -y / height], [0, 0, 1]])
