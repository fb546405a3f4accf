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
_WORSE = 4  # the rise in that distance at which the palette is looked for again
_LOOK_AGAIN = 25  # frames
# To brightness and two colour differences. Video keeps the first far better, so it counts for more.
_WEIGHTED = np.array([[0.6, 1.17, 0.23], [-0.17, -0.33, 0.5], [0.5, -0.42, -0.08]], np.float32).T


class PaletteUndoer:
    """Turns one stream's 8-bit images from their palette into grey, and deeper ones into grey in float32."""

    def __init__(self) -> None:
        self.name = ""  # of the latest image's palette: a known one, grey, or unknown
        self.keeps_colors, self.unknown_for = True, 0

    def __call__(self, image: np.ndarray) -> np.ndarray:
        if image.dtype != np.uint8:
            self.name = "grey"
            return image.astype(np.float32) if image.ndim == 2 else image.mean(2, dtype=np.float32)
        if not self._still_fits(image):
            self._recognise(image)
        if self.name == "unknown" and not self.keeps_colors:  # the tracker's template is grey
            return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        return intensity(image, self.name) if self.name in palettes() and image.ndim == 3 else image

    def _still_fits(self, image: np.ndarray) -> bool:
        if image.ndim == 2:
            return self.name == "grey"
        colors = _sample(image, 12)
        if self.name and not np.ptp(colors, axis=0).any():  # a blank picture is in no palette
            return True
        if self.name in palettes():
            return bool(_nearest(colors, palettes()[self.name])[1].mean() < min(self.error + _WORSE, _MOST_ERROR))
        self.unknown_for += 1
        is_grey = np.ptp(colors, axis=1).mean() <= _LEAST_COLOR
        if is_grey:
            return self.name == "grey"
        is_due = self.unknown_for % _LOOK_AGAIN == 0
        return self.name == "unknown" and not is_due

    def _recognise(self, image: np.ndarray) -> None:
        keeps_some_color = self.name in palettes() and _has_color(image)
        name = palette_of(image) if is_colored(image) or keeps_some_color else "grey"
        if name in palettes():
            self.error = float(_nearest(_sample(image), palettes()[name])[1].mean())
        if name is None and self.name != "unknown":
            log.warning("the thermal stream's colours are in no known palette; grey works best")
        elif name in palettes() and name != self.name:
            log.info("the thermal stream is in the %s palette", name)
        self.name = name or "unknown"
        self.keeps_colors &= name is None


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
    """Whether an image has colour, rather than shades of grey."""
    return image.ndim == 3 and np.ptp(_sample(image), axis=1).mean() > _LEAST_COLOR


def palette_of(image: np.ndarray) -> str | None:
    """The name of the known palette that an image is in, if any."""
    errors = {name: _nearest(_sample(image), palette)[1].mean() for name, palette in palettes().items()}
    best = min(errors, key=errors.__getitem__)
    return best if errors[best] < _MOST_ERROR else None


def intensity(image: np.ndarray, palette: str) -> np.ndarray:
    """The grey image that a palette has coloured."""
    codes = cv2.cvtColor(image, cv2.COLOR_RGB2RGBA).view("<u4")[..., 0] & 0xFFFFFF
    levels = _known_levels(palette)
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


def _has_color(image: np.ndarray) -> bool:
    """Any at all, as a dark picture in a palette has."""
    return image.ndim == 3 and np.ptp(_sample(image), axis=1).mean() > 2


def _sample(image: np.ndarray, side: int = 48) -> np.ndarray:
    return image[:: len(image) // side + 1, :: image.shape[1] // side + 1].reshape(-1, 3)


def _nearest(colors: np.ndarray, palette: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each colour's level in the palette, and its distance from it."""
    colors, palette = colors @ _WEIGHTED, palette @ _WEIGHTED
    levels = (np.square(palette).sum(1) / 2 - colors @ palette.T).argmin(1)
    return levels, np.linalg.norm(colors - palette[levels], axis=1)
