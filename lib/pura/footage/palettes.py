"""Turning a thermal camera's false colours back into intensity."""

import functools
import logging

import cv2
import numpy as np

log = logging.getLogger(__name__)
# FLIR's ironbow, approximately: positions from 0 to 1, and their colours.
_IRONBOW = {
    0.0: (0, 0, 10),
    0.08: (10, 0, 110),
    0.2: (90, 0, 155),
    0.35: (175, 0, 150),
    0.47: (215, 45, 90),
    0.58: (235, 85, 10),
    0.72: (250, 145, 0),
    0.86: (255, 210, 15),
    0.94: (255, 240, 115),
    1.0: (255, 255, 245),
}
_OPENCV = ("inferno", "magma", "plasma", "viridis", "cividis", "jet", "turbo", "hot", "rainbow", "parula", "ocean")
_LEAST_COLOR = 8  # the mean difference between channels, below which an image is grey
_MOST_ERROR = 12  # the mean distance from a palette that compression may explain
# To brightness and two colour differences. Video keeps the first far better, so it counts for more.
_WEIGHTED = np.array([[0.6, 1.17, 0.23], [-0.17, -0.33, 0.5], [0.5, -0.42, -0.08]], np.float32).T


class PaletteUndoer:
    """For one stream's images. It gives 8-bit ones without their palette, and deeper ones as grey in float32."""

    def __init__(self) -> None:
        self.palette: str | None = None
        self.has_looked = False

    def __call__(self, image: np.ndarray) -> np.ndarray:
        if image.dtype != np.uint8:
            return image.astype(np.float32) if image.ndim == 2 else image.mean(2, dtype=np.float32)
        if not self.has_looked and is_colored(image):
            self.palette, self.has_looked = palette_of(image), True
            if self.palette:
                log.info("the thermal stream is in the %s palette", self.palette)
            else:
                log.warning("the thermal stream's colours are in no known palette, and are kept; grey works best")
        return intensity(image, self.palette) if self.palette and image.ndim == 3 else image


@functools.cache
def palettes() -> dict[str, np.ndarray]:
    """256 × RGB for each, from cold to hot."""
    ramp = np.arange(256, dtype=np.uint8)
    found = {
        name: cv2.applyColorMap(ramp, getattr(cv2, f"COLORMAP_{name.upper()}")).reshape(256, 3)[:, ::-1]
        for name in _OPENCV
    }
    ironbow = [np.interp(ramp / 255, list(_IRONBOW), channel) for channel in zip(*_IRONBOW.values(), strict=True)]
    return found | {"ironbow": np.stack(ironbow, 1).round().astype(np.uint8)}


def is_colored(image: np.ndarray) -> bool:
    return image.ndim == 3 and np.ptp(_sample(image), axis=1).mean() > _LEAST_COLOR


def palette_of(image: np.ndarray) -> str | None:
    errors = {name: _nearest(_sample(image), palette)[1].mean() for name, palette in palettes().items()}
    best = min(errors, key=errors.__getitem__)
    return best if errors[best] < _MOST_ERROR else None


def intensity(image: np.ndarray, palette: str) -> np.ndarray:
    codes, levels = cv2.cvtColor(image, cv2.COLOR_RGB2RGBA).view("<u4")[..., 0] & 0xFFFFFF, _known_levels(palette)
    found = levels.take(codes)
    if found.all():
        return (found - 1).astype(np.uint8)
    new = np.unique(codes[found == 0]).astype("<u4")
    for part in np.array_split(new, len(new) // 4096 + 1):
        levels[part] = _nearest(part.view(np.uint8).reshape(-1, 4)[:, :3], palettes()[palette])[0] + 1
    return (levels.take(codes) - 1).astype(np.uint8)


@functools.cache
def _known_levels(palette: str) -> np.ndarray:
    """For each 24-bit colour that has occurred, its level plus one. A stream uses few of them."""
    return np.zeros(2**24, np.uint16)


def _sample(image: np.ndarray) -> np.ndarray:
    return image[:: len(image) // 48 + 1, :: image.shape[1] // 48 + 1].reshape(-1, 3)


def _nearest(colors: np.ndarray, palette: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each colour's level in the palette, and its distance from it."""
    colors, palette = colors @ _WEIGHTED, palette @ _WEIGHTED
    levels = (np.square(palette).sum(1) / 2 - colors @ palette.T).argmin(1)
    return levels, np.linalg.norm(colors - palette[levels], axis=1)
