"""A crop under augmentation."""

from dataclasses import dataclass

import cv2
import numpy as np


@dataclass
class Crop:
    """A square crop in each of a sample's streams, with the target's box in its pixels."""

    images: list[np.ndarray]  # one a stream, each side × side × 3 in uint8
    box: np.ndarray  # x, y, w, h in the crop's pixels

    @property
    def side(self) -> int:
        return self.images[0].shape[0]

    @property
    def center(self) -> np.ndarray:
        return self.box[:2] + self.box[2:] / 2

    @property
    def inside_box(self) -> tuple[slice, slice]:
        left, top = np.clip(self.box[:2].round().astype(int), 0, self.side - 1)
        right, bottom = np.clip((self.box[:2] + self.box[2:]).round().astype(int), (left + 1, top + 1), self.side)
        return slice(top, bottom), slice(left, right)

    def copy(self) -> "Crop":
        return Crop(list(self.images), self.box.copy())

    def flip(self) -> None:
        self.images = [cv2.flip(image, 1) for image in self.images]
        self.box[0] = self.side - self.box[0] - self.box[2]

    def transpose(self) -> None:
        self.images = [cv2.transpose(image) for image in self.images]
        self.box = self.box[[1, 0, 3, 2]]
