"""How a target's own pixels move from one frame to the next, as in Median Flow (Kalal et al., ICPR 2010)."""

import cv2
import numpy as np

from pura.media.images import channels_of
from pura.tracker.crops import Region, grey_of

_FACTOR, _SIDE = 3, 72  # the crop's side in target sizes, and in pixels
_STEPS = np.linspace(0.15, 0.85, 5)
_GRID = np.stack(np.meshgrid(_STEPS, _STEPS), -1).reshape(-1, 1, 2)  # in fractions of the box
_MOST_ERROR = 0.75  # in the crop's pixels, between a point and where it comes back to


class Flow:
    """Keeps a small grey crop around a box, and measures where the box's content has gone in the next frame."""

    def __init__(self, image: np.ndarray, box: np.ndarray, channels: slice) -> None:
        self.channels = channels
        region = Region.around(box, _FACTOR)
        left, top = max(region.left, 0), max(region.top, 0)
        self.window = np.s_[
            top : max(region.top + region.side, top + 1), left : max(region.left + region.side, left + 1)
        ]
        height, width = image[self.window].shape[:2]
        self.size = [max(round(side * _SIDE / region.side), 1) for side in (width, height)]
        self.scale = np.array([self.size[0] / width, self.size[1] / height])
        self.crop = self._cut(image)
        self.points = ((box[:2] - (left, top) + _GRID * box[2:]) * self.scale - 0.5).astype(np.float32)

    def shift_in(self, image: np.ndarray) -> np.ndarray | None:
        """The median motion in pixels, or None unless over half of the points can be followed there and back."""
        crop = self._cut(image)
        there, was_found = _followed(self.crop, crop, self.points)
        back, has_returned = _followed(crop, self.crop, there)
        is_good = was_found & has_returned & (np.abs(back - self.points).max((1, 2)) < _MOST_ERROR)
        if 2 * np.count_nonzero(is_good) <= len(is_good):
            return None
        motions = np.sort((there - self.points)[is_good, 0], 0)
        return motions[len(motions) // 2] / self.scale

    def _cut(self, image: np.ndarray) -> np.ndarray:
        """The crop at a common contrast, so that a change of the light is no motion."""
        width, height = self.size
        inside = image[self.window]
        if len(inside) < 2 * height:
            grey = grey_of(channels_of(cv2.resize(inside, self.size), self.channels))
        else:
            samples = cv2.resize(inside, (2 * width, 2 * height), interpolation=cv2.INTER_NEAREST)
            grey = cv2.resize(grey_of(channels_of(samples, self.channels)), self.size, interpolation=cv2.INTER_AREA)
        return cv2.normalize(grey, grey, 0, 255, cv2.NORM_MINMAX)


def _followed(before: np.ndarray, after: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where the points are afterwards, by pyramidal Lucas-Kanade, and which of them were found."""
    criteria = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.03
    moved, status, _ = cv2.calcOpticalFlowPyrLK(
        before, after, points, points.copy(), winSize=(9, 9), maxLevel=2, criteria=criteria
    )
    return moved, status[:, 0] > 0
