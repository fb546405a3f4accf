"""Square crops around a box, and their conversion to network input."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from numpy.typing import ArrayLike

MAX_CROP_SIDE = 16384
_MEAN = (0.485, 0.456, 0.406, 0.449, 0.449, 0.449)
_STD = (0.229, 0.224, 0.225, 0.226, 0.226, 0.226)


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

    def cut(self, image: np.ndarray, size: int) -> np.ndarray:
        """The region at `size` pixels, black outside the image."""
        top, left = max(self.top, 0), max(self.left, 0)
        inside = image[top : max(self.top + self.side, 0), left : max(self.left + self.side, 0)]
        if inside.shape[:2] != (self.side, self.side):
            padded = np.zeros((self.side, self.side, image.shape[2]), image.dtype)
            padded[top - self.top :, left - self.left :][: inside.shape[0], : inside.shape[1]] = inside
            inside = padded
        return cv2.resize(inside, (size, size))

    def share(self, box: ArrayLike) -> np.ndarray:
        """A box in the frame, as shares of the region."""
        return (np.asarray(box, float) - [self.left, self.top, 0, 0]) / self.side


class Normalize(torch.nn.Module):
    """N × H × W × 6 in uint8 to standardised N × 6 × H × W."""

    mean: torch.Tensor
    std: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", 255 * torch.tensor(_MEAN), persistent=False)
        self.register_buffer("std", 255 * torch.tensor(_STD), persistent=False)

    def forward(self, crops: torch.Tensor) -> torch.Tensor:
        return ((crops.float() - self.mean) / self.std).permute(0, 3, 1, 2)
