"""Checks on what users hand to a tracker."""

import numpy as np
from numpy.typing import ArrayLike

from pura.errors import PuraError
from pura.media.images import check_frame_size


def check_frame(frame: np.ndarray) -> None:
    """Raises `PuraError` unless this is an H × W × 6 array in uint8."""
    if not isinstance(frame, np.ndarray) or frame.ndim != 3 or frame.shape[2] != 6 or frame.dtype != np.uint8:
        found = f"{frame.shape} {frame.dtype}" if isinstance(frame, np.ndarray) else type(frame).__name__
        raise PuraError(
            f"a frame is H x W x 6 in uint8, not {found}; make it with pura.join_modalities(visible, thermal)"
        )
    check_frame_size(frame.shape[1], frame.shape[0], "the frame")


def checked_first_box(box: ArrayLike, width: int, height: int) -> np.ndarray:
    """A box as an array of x, y, w, h. Raises `PuraError` if it is empty, or does not fit the frame."""
    try:
        values = np.array(box, float).reshape(4)
    except (TypeError, ValueError):
        raise PuraError(f"the first box must be four numbers (x, y, w, h), not {box!r}") from None
    x, y, w, h = values
    shown = f"the first box ({x:g}, {y:g}, {w:g}, {h:g})"
    if not np.isfinite(values).all() or w < 1 or h < 1:
        raise PuraError(f"{shown} is empty; give x, y, w, h in pixels, with w and h of at least 1")
    if x >= width or y >= height or x + w <= 0 or y + h <= 0:
        raise PuraError(f"{shown} lies outside the {width} x {height} frame; give x, y, w, h in its pixels")
    if w > 2 * width or h > 2 * height:
        raise PuraError(
            f"{shown} is over twice the size of the {width} x {height} frame; give x, y, w, h in its pixels"
        )
    return values
