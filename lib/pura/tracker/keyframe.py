"""What the surroundings looked like while the target was surely seen."""

import cv2
import numpy as np

from pura.tracker.camera_motion import CameraStep
from pura.tracker.crops import center_of, extent_of, painted_over

_MOST_PIXELS = np.array([640, 512])  # whatever the size of the frames


class Keyframe:
    """A copy of the frame around the target, at the scale that a search needs, with the target painted over.

    Whatever resembles the target in this picture is another object.
    """

    def __init__(self, image: np.ndarray, box: np.ndarray, target_pixels: float) -> None:
        """`target_pixels` is the target's size in a search crop."""
        frame = np.array(image.shape[1::-1])
        self.scale = min(target_pixels / extent_of(box), 1)
        size = np.minimum(_MOST_PIXELS / self.scale, frame).astype(int)
        self.corner = (center_of(box) - size / 2).clip(0, frame - size).astype(int)
        left, top = self.corner
        window = image[top : top + size[1], left : left + size[0]]
        kept_size = np.maximum(self.scale * size, 1).round().astype(int).tolist()
        self.target = self.place_of(box)
        self.picture = painted_over(cv2.resize(window, kept_size), self.target)
        self.age = 0

    def move_with(self, camera: CameraStep) -> None:
        """Goes on to the next frame."""
        self.corner = camera.zoom * self.corner + camera.shift
        self.scale /= camera.zoom
        self.age += 1

    def place_of(self, box: np.ndarray) -> np.ndarray:
        """A box of the present frame, in the picture's pixels."""
        return self.scale * (box - [*self.corner, 0, 0])
