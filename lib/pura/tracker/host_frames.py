"""The input stage in front of anyone's tracker, which gets each image back in the type that it came in."""

from typing import Any

import numpy as np
from PIL import Image

from pura.tracker.input_stage import InputStage


class HostFrames:
    def __init__(self, kind: str | None) -> None:
        self.kind, self.stage, self.can_read = kind, InputStage(None), False

    def start(self, image: Any, box: np.ndarray | None) -> Any:
        pixels = self._pixels(image)
        self.can_read = pixels is not None
        self.stage = InputStage(self.kind if self.can_read else None)
        return image if pixels is None else _like(image, pixels, self.stage.start(pixels, box))

    def corrected(self, image: Any) -> Any:
        pixels = self._pixels(image) if self.can_read else None
        return image if pixels is None else _like(image, pixels, self.stage(pixels))

    def _pixels(self, image: Any) -> np.ndarray | None:
        """H × W × C, if it is an image that the stage can correct."""
        if self.kind is None:
            return None
        if isinstance(image, Image.Image) and image.mode in ("RGB", "L"):
            image = np.asarray(image)
        if not isinstance(image, np.ndarray) or image.dtype != np.uint8 or image.ndim not in (2, 3) or not image.size:
            return None
        pixels = np.atleast_3d(image)
        return pixels if pixels.shape[2] in (1, 3, 4, 6) else None


def _like(image: Any, pixels: np.ndarray, corrected: np.ndarray) -> Any:
    if corrected is pixels:
        return image
    if isinstance(image, Image.Image):
        return Image.fromarray(corrected[..., 0] if image.mode == "L" else corrected)
    return corrected.reshape(image.shape)
