"""How far the whole image has moved since the frame before."""

import cv2
import numpy as np

_SIZE = 128, 96
_LEAST_RESPONSE = 0.1


class CameraMotion:
    """Keeps thumbnails of the last two frames, and measures the shift between them on request."""

    def __init__(self, image: np.ndarray, channels: slice) -> None:
        self.channels = channels
        self.window = cv2.createHanningWindow(_SIZE, cv2.CV_32F)
        self.now = cv2.resize(image, _SIZE)
        self.see(image)

    def see(self, image: np.ndarray) -> None:
        self.before = self.now
        self.now = cv2.resize(image, _SIZE)
        self.scale = np.divide(image.shape[1::-1], _SIZE)

    def latest(self) -> np.ndarray:
        """x and y in pixels, by phase correlation; zero where the two frames have little in common."""
        before, now = (image[..., self.channels].mean(2, dtype=np.float32) for image in (self.before, self.now))
        motion, response = cv2.phaseCorrelate(before - before.mean(), now - now.mean(), self.window)
        return self.scale * motion if response > _LEAST_RESPONSE else np.zeros(2)
