"""What the camera has done since the frame before: a shift, a jump in zoom, or a cut."""

from typing import NamedTuple

import cv2
import numpy as np

from pura.media.images import channels_of
from pura.tracker.crops import grey_of
from pura.tracker.jumps import PICTURE_SIZE, are_unrelated, jump_between, share_details

_SHIFT_SIZE = 80, 60
_WINDOW = cv2.createHanningWindow(_SHIFT_SIZE, cv2.CV_32F)
_LEAST_RESPONSE = 0.15  # of the phase correlation
_BINS = 12  # a channel
# Bounds on the share of their colours that two pictures have in common.
_SAME_COLORS = 0.5  # with less, two frames in a row may show different scenes
_KNOWN_COLORS = 0.75  # with more, the frame after a cut shows a known scene. Any two grey pictures share about half


class CameraStep(NamedTuple):
    """The camera's motion between two frames. A point moves to `zoom` times its place, plus `shift`."""

    shift: np.ndarray
    zoom: float = 1
    is_cut: bool = False


class CameraMotion:
    """Estimates each frame's `CameraStep` from thumbnails, with the detector behind `pura track`'s events."""

    def __init__(self, image: np.ndarray, channels: slice) -> None:
        self.channels = channels
        self._see(image)
        self.first_scene = self.last_scene = self.colors

    def step(self, image: np.ndarray) -> CameraStep:
        """The motion from the image before to this one."""
        colors, picture, small = self.colors, self.picture, self.small
        self._see(image)
        frame = np.array(image.shape[1::-1])
        shift = frame / _SHIFT_SIZE * _shift_between(small, self.small)
        # Two scenes often share a broad layout, such as sky over ground. A change of the light keeps the details.
        has_other_colors = _shared(colors, self.colors) < _SAME_COLORS
        is_other_view = has_other_colors and not share_details(picture, self.picture)
        if not (is_other_view or are_unrelated(picture, self.picture)):
            return CameraStep(shift)
        jump = jump_between(picture.astype(np.float32), self.picture.astype(np.float32))
        if jump is None:
            return CameraStep(shift)
        if jump.mapping is not None:
            return CameraStep(frame * jump.mapping[:2, 2], jump.mapping[0, 0])
        return CameraStep(shift, is_cut=jump.kind == "cut" or not self.shows_known_scene())

    def remember_scene(self) -> None:
        """Notes that the latest frame shows the target."""
        self.last_scene = self.colors

    def shows_known_scene(self) -> bool:
        """Whether the latest frame has the colours of the first one, or of the last one that showed the target."""
        return any(_shared(self.colors, scene) > _KNOWN_COLORS for scene in (self.first_scene, self.last_scene))

    def _see(self, image: np.ndarray) -> None:
        thumbnail = channels_of(cv2.resize(image, PICTURE_SIZE, interpolation=cv2.INTER_NEAREST), self.channels)
        self.picture = grey_of(thumbnail)
        self.small = cv2.resize(self.picture, _SHIFT_SIZE, interpolation=cv2.INTER_AREA).astype(np.float32)
        counts = cv2.calcHist([thumbnail], [0, 1, 2], None, [_BINS] * 3, [0, 256] * 3)
        self.colors = counts / counts.sum()


def _shared(first: np.ndarray, second: np.ndarray) -> float:
    """The share of the pixels that two colour histograms have in the same bins."""
    return float(np.minimum(first, second).sum())


def _shift_between(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The shift by phase correlation, or zero unless it suits most pixels. One bright object can move the peak."""
    before, after = (picture - cv2.mean(picture)[0] for picture in (before, after))
    (x, y), response = cv2.phaseCorrelate(before.copy(), after.copy(), _WINDOW)  # it writes into its arguments
    if response < _LEAST_RESPONSE:
        return np.zeros(2)
    moved = cv2.warpAffine(before, np.array([[1, 0, x], [0, 1, y]]), _SHIFT_SIZE, borderMode=cv2.BORDER_REPLICATE)
    gain = cv2.absdiff(before, after) - cv2.absdiff(moved, after)
    suits_most = np.count_nonzero(gain > 0) > np.count_nonzero(gain < 0)
    return np.array([x, y]) if suits_most else np.zeros(2)
