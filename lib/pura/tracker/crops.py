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
        corner = np.array([self.left, self.top])
        edges = np.clip([corner, corner + self.side], 0, image.shape[1::-1])
        (left, top), (right, bottom) = edges
        (x, y), (stop_x, stop_y) = ((edges - corner) * size / self.side).round().astype(int).tolist()
        crop = np.zeros((size, size, image.shape[2]), image.dtype)
        if x < stop_x and y < stop_y:
            inside = image[top:bottom, left:right]
            if self.side > 1.5 * size:
                inside = cv2.resize(inside, (2 * (stop_x - x), 2 * (stop_y - y)))
            inside = cv2.resize(inside, (stop_x - x, stop_y - y))
            if inside.shape == crop.shape:
                return inside
            crop[:] = np.tile(inside[::4, ::4].mean((0, 1)).astype(image.dtype), (size, 1))
            crop[y:stop_y, x:stop_x] = inside
        return crop

    def relative(self, box: ArrayLike) -> np.ndarray:
        """A box in the frame, as fractions of the region."""
        return (np.asarray(box, float) - [self.left, self.top, 0, 0]) / self.side


def center_of(box: np.ndarray) -> np.ndarray:
    """The centre of an x, y, w, h box."""
    return box[:2] + box[2:] / 2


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
