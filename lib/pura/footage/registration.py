"""Finding the mapping from thermal to visible pixels in the footage itself.

Brightness means different things in the two streams, but edges lie alike. So images become fields of edge directions,
in which an edge and its negative are equal. Where a scene has no edges, what moves in it may still tell.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from pura.media.images import to_rgb

Images = Sequence[tuple[np.ndarray, np.ndarray]]  # visible and thermal, of the same moments
_COARSE, _FINE = 128, 512  # the longer side
_SCALES = np.geomspace(0.5, 2, 41)
_DEGREES = (-2.5, 0, 2.5)
_EDGE_IMAGES = 3, 8  # in each round. A dark scene has few edges, and needs the second
_CANDIDATES = 3
_OTHER_SCALE = 0.2  # as a logarithm
_CHANCE_SHARE = 0.12  # of the blocks, which agree even between two scenes
_EDGE_SLOPE, _DETAILED = 2.5, 0.6  # grey levels a pixel, and the share of the image that must have such edges
_LEAST_BLOCKS, _LEAST_SHARE, _LEAST_SPREAD = 16, 0.2, 0.1


class Fit(NamedTuple):
    """A mapping, and how much of the image supports it."""

    mapping: np.ndarray  # 3 × 3
    agreeing: int  # blocks of the image
    share: float  # of the blocks that both streams cover
    spread: float  # of those blocks, in their narrower direction, as a fraction of the image

    @property
    def is_plausible(self) -> bool:
        """Enough where the mapping was given, and not the best of many tried."""
        return self.share >= 0.75 * _LEAST_SHARE

    @property
    def is_sure(self) -> bool:
        return self.agreeing >= _LEAST_BLOCKS and self.share >= _LEAST_SHARE and self.spread >= _LEAST_SPREAD


def stretch(visible: np.ndarray, thermal: np.ndarray) -> np.ndarray:
    """The mapping that is assumed where none is known."""
    return _scaling(np.divide(visible.shape[1::-1], thermal.shape[1::-1]))


def corner_error(first: np.ndarray, second: np.ndarray, visible: np.ndarray) -> float:
    """The mean distance, in visible pixels, between where two mappings put the visible image's corners."""
    corners = np.array([[[0, 0], [1, 0], [0, 1], [1, 1]]], float) * visible.shape[1::-1]
    return float(
        np.linalg.norm(cv2.perspectiveTransform(corners, first @ np.linalg.inv(second)) - corners, axis=2).mean()
    )


def find_mapping(images: Images) -> np.ndarray | None:
    """The 3 × 3 mapping from thermal to visible pixels, or None if no fit is sure."""
    grey = [(_grey(visible), _grey(thermal)) for visible, thermal in images]
    mappings = _candidates(_spread_over(grey, _EDGE_IMAGES[0]))
    for count in _EDGE_IMAGES:
        fits = [_refined(_spread_over(grey, count), mapping) for mapping in mappings]
        if sure := [fit for fit in fits if fit.is_sure]:
            return max(sure, key=lambda fit: fit.agreeing).mapping
        mappings = [fit.mapping for fit in fits]
    return _from_motion(grey)


def fit_near(images: Images, mapping: np.ndarray) -> Fit:
    """The best fit close to a given mapping."""
    return _refined([(_grey(visible), _grey(thermal)) for visible, thermal in images], mapping)


def show_other_scenes(images: Images) -> bool:
    """Whether both streams are full of edges throughout, and no more of those agree than by chance.

    In smoke or darkness one stream has few edges, and then nothing is known.
    """
    some = _spread_over(images, _EDGE_IMAGES[1])
    is_detailed = all(_share_with_edges(image) >= _DETAILED for pair in some for image in pair)
    return is_detailed and fit_near(some, stretch(*some[0])).share < _CHANCE_SHARE


def _share_with_edges(image: np.ndarray) -> float:
    """The share of an image's 8 × 6 cells that have edges."""
    shrink = _shrinking(image, _FINE // 2)
    small = cv2.resize(_grey(image), _size(image, shrink), interpolation=cv2.INTER_AREA)
    smooth = cv2.GaussianBlur(small, (0, 0), 1.2)
    slope = np.hypot(cv2.Sobel(smooth, -1, 1, 0), cv2.Sobel(smooth, -1, 0, 1)) / 8
    cells = cv2.resize((slope > _EDGE_SLOPE).astype(np.float32), (8, 6), interpolation=cv2.INTER_AREA)
    return float((cells > 0.08).mean())


def _spread_over(images: Images, count: int) -> Images:
    """At most `count` of the images, at even steps."""
    return images[:: math.ceil(len(images) / count)]


def _candidates(images: Images) -> list[np.ndarray]:
    """The best shift at each scale and angle, by correlation, and of those the best few that differ."""
    visible, thermal = images[0]
    shrink = _shrinking(visible, _COARSE)
    size = _size(visible, shrink)
    padded = [cv2.getOptimalDFTSize(round(1.5 * side)) for side in size]
    spectra = [_spectrum(_directions(_warped(image, shrink, size)), padded) for image, _ in images]
    # Thermal is made small once. Its pixels are square, unless the footage was stretched to the visible's shape.
    reduce = _shrinking(thermal, 2 * _COARSE)
    small = [cv2.GaussianBlur(_warped(image, reduce, _size(thermal, reduce)), (0, 0), 0.6) for _, image in images]
    bases = [shrink @ stretch(visible, thermal) @ np.linalg.inv(reduce)]
    ratio = bases[0][0, 0] / bases[0][1, 1]
    if abs(np.log(ratio)) > 0.03:  # the stretch distorts thermal, so its own shape is tried too
        center = np.array(size) / 2
        bases.append(_scaling([ratio**-0.5, ratio**0.5], center) @ bases[0])
    scored = []
    for base, scale, degrees in itertools.product(bases, _SCALES, _DEGREES):
        turn = np.vstack([cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), degrees, float(scale)), [0, 0, 1]]) @ base
        fields = [_directions(_warped(image, turn, size), _coverage(small[0], turn, size)) for image in small]
        product = sum(
            cv2.mulSpectrums(ours, _spectrum(theirs, padded), 0, conjB=True)
            for ours, theirs in zip(spectra, fields, strict=True)
        )
        response = np.fft.fftshift(cv2.idft(np.asarray(product))[..., 0])
        reach = np.array(size) * 3 // 10
        left, top = np.array(padded) // 2 - reach
        response = response[top : top + 2 * reach[1] + 1, left : left + 2 * reach[0] + 1]
        # Long straight edges agree at many shifts. Only a sharp peak tells a place.
        response = response - cv2.blur(response, (7, 7))
        _, peak, _, place = cv2.minMaxLoc(response)
        turn[:2, 2] += np.array(place) - reach
        scored.append((peak / (response.std() + 1e-9), np.linalg.inv(shrink) @ turn @ reduce))
    chosen: list[np.ndarray] = []
    for _, mapping in sorted(scored, key=lambda entry: -entry[0]):
        is_new = all(corner_error(mapping, other, visible) > 0.05 * max(visible.shape) for other in chosen)
        if is_new and len(chosen) < _CANDIDATES:
            chosen.append(mapping)
    return chosen


def _refined(images: Images, mapping: np.ndarray) -> Fit:
    for side in (_FINE // 2, _FINE):
        fit = _by_blocks(images, mapping, side)
        mapping = fit.mapping
    return fit


def _by_blocks(images: Images, mapping: np.ndarray, side: int, reach: int = 10) -> Fit:
    """Refines a mapping: it finds a shift for each block of the picture, and fits those that agree."""
    shrink = _shrinking(images[0][0], side)
    size = _size(images[0][0], shrink)
    block = side // 8
    covered = _coverage(images[0][1], shrink @ mapping, size)
    fields = [
        (_directions(_warped(visible, shrink, size)), _directions(_warped(thermal, shrink @ mapping, size), covered))
        for visible, thermal in images
    ]
    starts, shifts = [], []
    for y in range(reach, size[1] - block - reach + 1, block // 2):
        for x in range(reach, size[0] - block - reach + 1, block // 2):
            inner = np.s_[y : y + block, x : x + block]
            outer = np.s_[y - reach : y + block + reach, x - reach : x + block + reach]
            if covered[inner].mean() > 0.7:
                response = np.sum(
                    [cv2.matchTemplate(ours[outer], theirs[inner], cv2.TM_CCORR) for ours, theirs in fields], 0
                )
                starts.append(np.array([x, y]) + (block - 1) / 2)
                shifts.append(_peak(response) - reach)
    usable = np.isfinite(shifts).all(1) if shifts else np.zeros(0, bool)
    if usable.sum() < 4:
        return Fit(mapping, 0, 0, 0)
    origins = np.array(starts)[usable]
    targets = np.add(starts, shifts)[usable]
    estimator, correction, agrees = _simplest_fit(origins, targets)
    if correction is None:
        return Fit(mapping, 0, 0, 0)
    agreeing = origins[agrees.ravel() > 0] / size
    spread = np.sqrt(np.abs(np.linalg.eigvalsh(np.cov(agreeing.T))[0]))
    # Lenses bend and near things shift, so the last word goes to all blocks that nearly agree, not the closest few.
    for _ in range(3):
        near = np.linalg.norm(cv2.transform(origins[None], correction)[0] - targets, axis=1) < side / 100
        correction = estimator(origins[near], targets[near], ransacReprojThreshold=side)[0]
    corrected = np.linalg.inv(shrink) @ np.vstack([correction, [0, 0, 1]]) @ shrink @ mapping
    return Fit(corrected, len(agreeing), len(agreeing) / len(starts), spread)


def _simplest_fit(origins: np.ndarray, targets: np.ndarray) -> tuple[Callable[..., Any], np.ndarray | None, np.ndarray]:
    """A similarity between points, or an affine map if a quarter more of them agree with that.

    Returns OpenCV's estimator for that kind, the 2 × 3 matrix if it found one, and which points agree.
    """
    options: dict[str, Any] = {"ransacReprojThreshold": 1.5, "confidence": 0.999}
    similarity, fit_similarity = cv2.estimateAffinePartial2D(origins, targets, **options)
    affine, fit_affine = cv2.estimateAffine2D(origins, targets, **options)
    if fit_affine.sum() > 1.25 * fit_similarity.sum():
        return cv2.estimateAffine2D, affine, fit_affine
    return cv2.estimateAffinePartial2D, similarity, fit_similarity


def _peak(response: np.ndarray) -> np.ndarray:
    """x and y between pixels; NaN at the border, where the true one may lie beyond."""
    x, y = cv2.minMaxLoc(response)[3]
    if not (0 < x < response.shape[1] - 1 and 0 < y < len(response) - 1):
        return np.full(2, np.nan)
    before, at, after = np.array([response[y, x - 1 : x + 2], response[y - 1 : y + 2, x]]).T
    return np.array([x, y]) + (before - after) / np.minimum(2 * (before - 2 * at + after), -1e-9)


def _from_motion(images: Images) -> np.ndarray | None:
    """A mapping from the place that differs most from its usual look, in each stream and moment.

    The streams may show different parts of one object, such as a shirt and a head. So they count as aligned unless
    the fit has another scale, or those places lie further apart than the object can be large.
    """
    if len(images) < 12:
        return None
    visible, visible_size = _moving_places([pair[0] for pair in images])
    thermal, thermal_size = _moving_places([pair[1] for pair in images])
    side = max(images[0][0].shape)
    mapping, agrees = cv2.estimateAffinePartial2D(thermal, visible, ransacReprojThreshold=0.015 * side)
    if mapping is None or agrees.sum() < max(8, len(agrees) / 3):
        return None
    has_moved = visible[agrees.ravel() > 0].std(0).max() >= 0.04 * side
    relative = np.hypot(*mapping[:, 0]) * max(images[0][1].shape) / side
    angle = np.arctan2(mapping[1, 0], mapping[0, 0])
    is_plausible = _SCALES[0] < relative < _SCALES[-1] and abs(angle) < 0.15
    if not (has_moved and is_plausible):
        return None
    assumed = stretch(*images[0])
    apart = np.linalg.norm(cv2.perspectiveTransform(thermal[None], assumed)[0] - visible, axis=1)
    are_apart = np.median(apart[agrees.ravel() > 0]) > visible_size + thermal_size * assumed[0, 0]
    has_other_scale = np.abs(np.log(np.hypot(*mapping[:, 0]) / assumed.diagonal()[:2])).max() > _OTHER_SCALE
    is_off = are_apart or has_other_scale
    return np.vstack([mapping, [0, 0, 1]]) if is_off else assumed


def _moving_places(images: list[np.ndarray]) -> tuple[np.ndarray, float]:
    """The place in each image that has changed most, and the usual length in pixels of what changes there."""
    shrink = _shrinking(images[0], _FINE // 2)
    small = np.array([_warped(image, shrink, _size(images[0], shrink)) for image in images])
    details = np.array([image - cv2.GaussianBlur(image, (0, 0), 6) for image in small])
    changes = np.square(details - np.median(details, 0))
    changes /= changes.mean(0) + 10 * changes.mean() + 1e-9  # a clock in the picture changes in one place all the time
    places, lengths = [], []
    for change in changes:
        smooth = cv2.GaussianBlur(change, (0, 0), 4)
        _, peak, _, (x, y) = cv2.minMaxLoc(smooth)
        _, parts, measures, _ = cv2.connectedComponentsWithStats((smooth >= 0.25 * peak).astype(np.uint8))
        places.append((x, y))
        lengths.append(measures[parts[y, x], 2:4].max())
    in_pixels = cv2.perspectiveTransform(np.array([places], float), np.linalg.inv(shrink))[0]
    return in_pixels, float(np.median(lengths) / shrink[0, 0])


def _directions(image: np.ndarray, covered: np.ndarray | None = None) -> np.ndarray:
    """H × W × 2: the gradient with its angle doubled, at nearly unit length wherever there is an edge."""
    smooth = cv2.GaussianBlur(image, (0, 0), 0.8)
    x, y = cv2.Sobel(smooth, -1, 1, 0), cv2.Sobel(smooth, -1, 0, 1)
    energy = x * x + y * y
    weight = (1 if covered is None else covered) / (energy + cv2.blur(energy, (15, 15)) / 2 + 8)
    return cv2.merge([(x * x - y * y) * weight, 2 * x * y * weight])


def _spectrum(field: np.ndarray, padded: list[int]) -> np.ndarray:
    return cv2.dft(
        cv2.copyMakeBorder(field, 0, padded[1] - len(field), 0, padded[0] - field.shape[1], cv2.BORDER_CONSTANT)
    )


def _grey(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(to_rgb(image), cv2.COLOR_RGB2GRAY).astype(np.float32)


def _scaling(factors: Sequence[float] | np.ndarray, center: np.ndarray | float = -0.5) -> np.ndarray:
    mapping = np.diag([*factors, 1.0])
    mapping[:2, 2] = center * (1 - np.array(factors))
    return mapping


def _shrinking(image: np.ndarray, side: int) -> np.ndarray:
    return _scaling([side / max(image.shape)] * 2)


def _size(image: np.ndarray, scaling: np.ndarray) -> tuple[int, int]:
    return max(round(image.shape[1] * scaling[0, 0]), 8), max(round(len(image) * scaling[1, 1]), 8)


def _warped(image: np.ndarray, mapping: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    if (scale := np.sqrt(abs(np.linalg.det(mapping[:2, :2])))) < 0.5:  # against aliasing
        image = cv2.blur(image, [round(0.5 / scale) * 2 - 1] * 2)
    return cv2.warpPerspective(image, mapping, size, borderMode=cv2.BORDER_REPLICATE)


def _coverage(image: np.ndarray, mapping: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    inside = cv2.warpPerspective(np.ones(image.shape, np.uint8), mapping, size, flags=cv2.INTER_NEAREST)
    return cv2.erode(inside, np.ones((5, 5), np.uint8)).astype(np.float32)
