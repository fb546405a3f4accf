"""Square crops around a box."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike

from pura.config import Model

MAX_CROP_SIDE = 16384


@dataclass(frozen=True)
class Region:
    """A square of whole pixels, which may reach outside the frame."""

    left: int
    top: int
    side: int

    @classmethod
    def around(cls, box: ArrayLike, factor: float) -> "Region":
        x, y, w, h = np.asarray(box, float).tolist()
        side = min(max(math.ceil(factor * math.sqrt(w * h)), 1), MAX_CROP_SIDE)
        return cls(round(x + w / 2 - side / 2), round(y + h / 2 - side / 2), side)

    def cut_for(self, model: Model, image: np.ndarray, size: int) -> np.ndarray:
        """The region at `size` pixels, cut in the way that a network expects."""
        if model.black_last_line:
            image = image[:-1, :-1]
        return self.cut_smoothly(image, size) if model.smooth_crops else self.cut(image, size)

    def cut(self, image: np.ndarray, size: int) -> np.ndarray:
        """The region at `size` pixels, black outside the image."""
        top, left = max(self.top, 0), max(self.left, 0)
        inside = image[top : max(self.top + self.side, 0), left : max(self.left + self.side, 0)]
        if inside.shape[:2] != (self.side, self.side):
            padded = np.zeros((self.side, self.side, image.shape[2]), image.dtype)
            padded[top - self.top :, left - self.left :][: inside.shape[0], : inside.shape[1]] = inside
            inside = padded
        return cv2.resize(inside, (size, size))

    def cut_smoothly(self, image: np.ndarray, size: int) -> np.ndarray:
        """The region with less aliasing, and the mean colour outside the image: black would set its contrast."""
        height, width = image.shape[:2]
        left, right = (min(max(edge, 0), width) for edge in (self.left, self.left + self.side))
        top, bottom = (min(max(edge, 0), height) for edge in (self.top, self.top + self.side))
        x, stop_x = (round((edge - self.left) * size / self.side) for edge in (left, right))
        y, stop_y = (round((edge - self.top) * size / self.side) for edge in (top, bottom))
        crop = np.zeros((size, size, image.shape[2]), image.dtype)
        if x < stop_x and y < stop_y:
            inside = image[top:bottom, left:right]
            if self.side > 1.5 * size:
                inside = cv2.resize(inside, (2 * (stop_x - x), 2 * (stop_y - y)))
            inside = cv2.resize(inside, (stop_x - x, stop_y - y))
            if inside.shape == crop.shape:
                return inside
            samples = inside[::4, ::4].reshape(-1, image.shape[2])
            crop[:] = np.tile((np.ones(len(samples)) @ samples / len(samples)).astype(image.dtype), (size, 1))
            crop[y:stop_y, x:stop_x] = inside
        return crop

    def relative(self, box: ArrayLike) -> np.ndarray:
        """A box in the frame, as fractions of the region."""
        return (np.asarray(box, float) - [self.left, self.top, 0, 0]) / self.side


def center_of(box: np.ndarray) -> np.ndarray:
    """The centre of an x, y, w, h box."""
    x, y, w, h = box.tolist()
    return np.array([x + w / 2, y + h / 2])


def extent_of(box: np.ndarray) -> float:
    """The side of a square with the box's area."""
    return math.sqrt(box[2] * box[3])


def overlap_of(first: np.ndarray, second: np.ndarray) -> float:
    """The IoU of two x, y, w, h boxes."""
    x, y, w, h = first.tolist()
    other_x, other_y, other_w, other_h = second.tolist()
    width = min(x + w, other_x + other_w) - max(x, other_x)
    height = min(y + h, other_y + other_h) - max(y, other_y)
    if width <= 0 or height <= 0:
        return 0.0
    return width * height / (w * h + other_w * other_h - width * height)


def box_at(center: np.ndarray, size: np.ndarray) -> np.ndarray:
    """The x, y, w, h box with this centre and size."""
    return np.concatenate([center - size / 2, size])


def grey_of(image: np.ndarray) -> np.ndarray:
    """The mean of an H × W × 3 or H × W × 6 image's channels, in uint8."""
    if image.shape[2] == 3:
        return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    streams = cv2.cvtColor(image.reshape(len(image), -1, 3), cv2.COLOR_RGB2GRAY)
    return cv2.resize(streams, (image.shape[1], len(image)), interpolation=cv2.INTER_AREA)


def painted_over(image: np.ndarray, box: np.ndarray, kept: np.ndarray | None = None) -> np.ndarray:
    """A copy of an image in which a box is filled with the colour around it, except within the box `kept`."""
    surroundings = image[_pixels_of(box_at(center_of(box), 2 * box[2:]))]
    painted = image.copy()
    if surroundings.size:
        samples = cv2.resize(surroundings, (8, 8), interpolation=cv2.INTER_NEAREST).reshape(64, -1)
        painted[_pixels_of(box)] = np.sort(samples, 0)[32]
    if kept is not None:
        painted[_pixels_of(kept)] = image[_pixels_of(kept)]
    return painted


def _pixels_of(box: np.ndarray) -> tuple[slice, slice]:
    x, y, w, h = box.tolist()
    return slice(max(math.floor(y), 0), max(math.ceil(y + h), 0)), slice(
        max(math.floor(x), 0), max(math.ceil(x + w), 0)
    )
