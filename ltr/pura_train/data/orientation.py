"""Labels of photos that EXIF turns. Tools label the upright picture, and training reads the stored pixels."""

import numpy as np

from pura.media.images import exif_orientation, image_size
from pura.media.tree import Entry

_MIRRORS_X, _MIRRORS_Y, _SWAPS_AXES = (2, 3, 6, 7), (3, 4, 7, 8), (5, 6, 7, 8)  # from upright back to stored


def labelled_orientation(image: Entry, labelled_aspect: float | None) -> int:
    """The photo's EXIF orientation, or 1 if the size in its label file shows that it was labelled as it is stored."""
    orientation = exif_orientation(image)
    if orientation in _SWAPS_AXES and labelled_aspect and labelled_aspect != 1:
        width, height = image_size(image)
        if (width > height) == (labelled_aspect > 1):
            return 1
    return orientation


def upright_size(image: Entry) -> tuple[int, int]:
    """The width and height with which viewers show a photo."""
    width, height = image_size(image)
    return (height, width) if exif_orientation(image) in _SWAPS_AXES else (width, height)


def stored_box(box: np.ndarray, orientation: int) -> np.ndarray:
    """An x, y, w, h in fractions of the upright photo, in those of the stored one."""
    x, y, w, h = box
    if orientation in _MIRRORS_X:
        x = 1 - x - w
    if orientation in _MIRRORS_Y:
        y = 1 - y - h
    return np.array([y, x, h, w] if orientation in _SWAPS_AXES else [x, y, w, h])


def stored_mask(mask: np.ndarray, orientation: int) -> np.ndarray:
    """A mask of the upright photo, as one of the stored pixels."""
    if orientation in _MIRRORS_X:
        mask = mask[:, ::-1]
    if orientation in _MIRRORS_Y:
        mask = mask[::-1]
    return np.ascontiguousarray(mask.T if orientation in _SWAPS_AXES else mask)
