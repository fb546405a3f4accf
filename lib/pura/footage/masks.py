"""Graphics that a camera burns into its picture, such as a crosshair or text."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np

from pura.errors import PuraError
from pura.media.images import as_array, read_image

_MARGIN = 3  # pixels across, for the fringe that compression leaves
_SMOOTHING = 5  # pixels across


class Mask:
    """White is ignored: such pixels are filled smoothly from the nearest ones that are not."""

    def __init__(self, mask: Any) -> None:
        name = mask if isinstance(mask, str | Path) else "the mask"
        levels = read_image(Path(mask)) if isinstance(mask, str | Path) else as_array(mask)
        levels = np.atleast_3d(levels).max(2)
        self.white = (levels > (127 if levels.max() > 1 else 0)).astype(np.float32)
        if self.white.mean() > 0.5:
            raise PuraError(f"{name}: mostly white; paint the graphics white, and all else black")
        self.shape: tuple[int, ...] = ()

    def __call__(self, image: np.ndarray) -> np.ndarray:
        if image.shape[:2] != self.shape:
            self._fit(*image.shape[:2])
        filled = image.copy()
        filled[self.hidden] = image[self.nearest]
        # Copied pixels alone leave sharp seams, which a tracker takes for a small target.
        values = filled if image.dtype == np.uint8 else filled.astype(np.float32)
        filled[self.hidden] = cv2.blur(values, (_SMOOTHING, _SMOOTHING))[self.hidden]
        return filled

    def _fit(self, height: int, width: int) -> None:
        white = (cv2.resize(self.white, (width, height), interpolation=cv2.INTER_AREA) > 0).astype(np.uint8)
        wide = cv2.dilate(white, np.ones((_MARGIN, _MARGIN), np.uint8))
        white = wide if not wide.all() else np.zeros_like(wide)
        labels = cv2.distanceTransformWithLabels(white, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL)[1]
        self.shape = height, width
        self.hidden = np.nonzero(white)
        self.nearest = tuple(axis[labels[self.hidden].astype(int) - 1] for axis in np.nonzero(white == 0))
