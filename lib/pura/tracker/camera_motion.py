"""How far the whole image has moved since the frame before, or whether the view has cut away."""

import cv2
import numpy as np

_SIZE = 128, 96
_LEAST_RESPONSE = 0.1
_COARSE_SIZE = 16, 12
_BINS = 12  # a channel
_SAME_COLORS = 0.5  # the least share of pixels that two views of one scene have in the same bins
_SAME_VIEW = 0.5  # the least correlation between two frames of one shot


class CameraMotion:
    """Keeps thumbnails of the last two frames, and measures the shift between them on request."""

    def __init__(self, image: np.ndarray, channels: slice) -> None:
        self.channels = channels
        self.window = cv2.createHanningWindow(_SIZE, cv2.CV_32F)
        self.now = cv2.resize(image, _SIZE)
        self.coarse_now = self._coarse(self.now)
        self.see(image)

    def see(self, image: np.ndarray) -> None:
        self.before = self.now
        self.coarse_before = self.coarse_now
        self.now = cv2.resize(image, _SIZE)
        self.coarse_now = self._coarse(self.now)
        self.scale = np.divide(image.shape[1::-1], _SIZE)

    def latest(self) -> np.ndarray:
        """x and y in pixels, by phase correlation; zero where the two frames have little in common."""
        motion, response = cv2.phaseCorrelate(self._grey(self.before), self._grey(self.now), self.window)
        return self.scale * motion if response > _LEAST_RESPONSE else np.zeros(2)

    def is_cut(self) -> bool:
        """Whether the last two frames show different views, whatever their light."""
        before, now = self.coarse_before, self.coarse_now
        correlation = (before * now).sum() / (np.linalg.norm(before) * np.linalg.norm(now) + 1e-6)
        return bool(correlation < _SAME_VIEW)

    def shares_colors(self, thumbnail: np.ndarray) -> bool:
        """Whether the latest frame has much the colours of an earlier `thumbnail`, wherever they lie now."""
        shared = np.minimum(self._histogram(thumbnail), self._histogram(self.now)).sum()
        return bool(shared > _SAME_COLORS)

    def _histogram(self, thumbnail: np.ndarray) -> np.ndarray:
        first_stream = np.ascontiguousarray(thumbnail[..., self.channels][..., :3])
        counts = cv2.calcHist([first_stream], [0, 1, 2], None, [_BINS] * 3, [0, 256] * 3)
        return counts / counts.sum()

    def _coarse(self, thumbnail: np.ndarray) -> np.ndarray:
        return self._grey(cv2.resize(thumbnail, _COARSE_SIZE, interpolation=cv2.INTER_AREA))

    def _grey(self, image: np.ndarray) -> np.ndarray:
        """The mean of the target's channels, less its own mean. A matrix product sums them far faster than `mean`."""
        is_used = np.zeros(image.shape[2], np.float32)
        is_used[self.channels] = 1
        sums = image.reshape(-1, len(is_used)).astype(np.float32) @ is_used
        grey = sums.reshape(image.shape[:2]) / is_used.sum()
        return grey - grey.mean()
