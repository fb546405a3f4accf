"""How the thermal stream is laid over the visible one: as given, as estimated, or not at all."""

import contextlib
import itertools
import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from pura.errors import PuraError
from pura.files import write_text
from pura.footage.pairing import Footage, Pair
from pura.footage.registration import Images, corner_error, find_mapping, fit_near, show_other_scenes, stretch
from pura.media.images import resized, to_rgb, write_image
from pura.media.tables import read_numbers
from pura.tracker.crops import Region

log = logging.getLogger(__name__)
_SAMPLES, _SAMPLE_STEP = 24, 12
_TOLERATED = 0.025  # of the frame's width, at its corners
_BLANK = 2  # grey levels of contrast


@dataclass(frozen=True)
class Alignment:
    """How thermal is laid over visible, and which of the two are used."""

    mapping: np.ndarray | None = None  # from thermal to visible pixels; without one, thermal is stretched
    uses: tuple[bool, bool] = (True, True)
    picture: np.ndarray | None = None  # of the fit, if the mapping was estimated

    def warp(self, thermal: np.ndarray, width: int, height: int) -> np.ndarray:
        if self.mapping is None:
            return resized(thermal, width, height)
        usual = np.nan_to_num(np.nanmedian(thermal[::16, ::16]))  # repeating the edge would draw streaks
        return cv2.warpPerspective(thermal, self.mapping, (width, height), borderValue=[float(usual)] * 3)


def read_homography(path: Path) -> np.ndarray:
    """Reads a 3 × 3 matrix from thermal to visible pixels."""
    numbers = read_numbers(path)
    if len(numbers) != 9 or not np.isfinite(numbers).all() or np.linalg.matrix_rank(numbers.reshape(3, 3)) < 3:
        raise PuraError(f"{path}: not a homography; write an invertible 3 x 3 matrix, from thermal to visible pixels")
    return numbers.reshape(3, 3)


def estimate_alignment(footage: Footage, first: Pair, box: list[float]) -> Alignment:
    """Estimates the mapping. Without a fit, one stream is used alone."""
    log.info("aligning the streams")
    images = _samples(footage, first, _SAMPLES)
    mapping = find_mapping(images) if images else None
    if mapping is None:
        assert first.visible is not None
        around = cv2.blur(Region.around(box, 2).cut_smoothly(to_rgb(first.visible), 64), (5, 5))
        sees = bool(around.std((0, 1)).max() > _BLANK)
        alone = "the visible stream" if sees else "thermal, stretched, since the visible stream shows nothing there,"
        log.warning("found no alignment, so %s is tracked alone; to use both, give --homography", alone)
        return Alignment(uses=(sees, not sees))
    return Alignment(mapping, picture=_picture(*images[0], mapping))


def alignment_if_needed(footage: Footage, first: Pair) -> Alignment:
    """No mapping for streams that fit as they are. For others, one that is estimated as `estimate_alignment` does."""
    few = _samples(footage, first, 3)
    if not few:
        return Alignment()
    visible, thermal = few[0]
    assumed = stretch(visible, thermal)

    def is_as_assumed(mapping: np.ndarray) -> bool:
        return corner_error(mapping, assumed, visible) <= _TOLERATED * visible.shape[1]

    fit = fit_near(few, assumed)
    if fit.is_plausible and is_as_assumed(fit.mapping):
        return Alignment()
    images = _samples(footage, first, _SAMPLES)
    mapping = find_mapping(images)
    if mapping is None and show_other_scenes(images):
        log.warning("the streams show different scenes, so visible is tracked alone; to use both, give --homography")
        return Alignment(uses=(True, False))
    if mapping is None:
        log.warning("the streams show too little in common to check their alignment; if it is off, give --homography")
    if mapping is None or is_as_assumed(mapping):
        return Alignment()
    return Alignment(mapping, picture=_picture(*images[0], mapping))


def write_estimate(alignment: Alignment, folder: Path, overwrite: bool) -> None:
    """Writes an estimated mapping, and the picture of its fit. Files that are there may be the user's own."""
    if alignment.mapping is None or alignment.picture is None:
        return
    matrix, picture = folder / "homography.txt", folder / "alignment.png"
    if not overwrite and (matrix.exists() or picture.exists()):
        log.info("aligned; %s and %s are left as they are, without --overwrite", matrix, picture.name)
        return
    rows = [" ".join(f"{value:.8g}" for value in row) for row in alignment.mapping]
    write_text(matrix, "\n".join(rows) + "\n")
    write_image(picture, alignment.picture)
    log.info("aligned: see %s, and reuse it with --homography %s", picture, matrix)


def _samples(footage: Footage, first: Pair, count: int) -> Images:
    images = []
    with quietly():
        for pair in itertools.islice(replace(footage).pairs(_SAMPLE_STEP), count) if footage.can_rewind else [first]:
            if pair.visible is not None and pair.thermal is not None:
                images.append((pair.visible, _equalized(pair.thermal)))
    return images


def _equalized(thermal: np.ndarray) -> np.ndarray:
    """A fire must not flatten a deep image's edges."""
    if thermal.dtype == np.uint8:
        return thermal
    return thermal.clip(*np.nanpercentile(thermal[::4, ::4], [2, 98]))


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """What is amiss in the footage is said once, when it is tracked."""
    logger = logging.getLogger("pura.footage")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with contextlib.suppress(PuraError):
            yield
    finally:
        logger.setLevel(level)


def _picture(visible: np.ndarray, thermal: np.ndarray, mapping: np.ndarray) -> np.ndarray:
    """Thermal's edges on the visible image: on the left as they came, and on the right as fitted."""
    panels = []
    for alignment in (Alignment(), Alignment(mapping)):
        panel = to_rgb(visible).copy()
        warped = alignment.warp(to_rgb(thermal), panel.shape[1], len(panel))
        panel[cv2.Canny(cv2.GaussianBlur(warped, (0, 0), 1.5), 20, 50) > 0] = (255, 60, 60)
        panels.append(panel)
    return np.hstack(panels)
