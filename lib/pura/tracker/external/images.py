"""A preprocessor in front of an external tracker, which gets each image back in the type that it came in."""

from typing import Any

import numpy as np
from PIL import Image


def pixels_of(image: Any) -> np.ndarray | None:
    """An array or a PIL image as H × W × C in uint8, or None if it is nothing that a preprocessor can correct."""
    if isinstance(image, Image.Image) and image.mode in ("RGB", "L"):
        image = np.asarray(image)
    if not isinstance(image, np.ndarray) or image.dtype != np.uint8 or image.ndim not in (2, 3) or not image.size:
        return None
    pixels = np.atleast_3d(image)
    return pixels if pixels.shape[2] in (1, 3, 4, 6) else None


def in_type_of(image: Any, pixels: np.ndarray) -> Any:
    """H × W × C pixels in the type and shape of `image`."""
    if isinstance(image, Image.Image):
        return Image.fromarray(pixels[..., 0] if image.mode == "L" else pixels)
    return pixels.reshape(image.shape)
