"""The base class of frame corrections."""

from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np

from pura.media.images import channels_of


@dataclass(eq=False, repr=False)
class Preprocessor:
    """Corrects the frames of one target's sequence. This base class changes nothing.

    A frame is H × W × C in uint8. It has 1 or 3 channels, or 4 or 6 with the thermal ones last. A box is x, y, w, h
    in pixels. A subclass overrides `correct`, and its annotated attributes are its options.
    """

    revision: ClassVar[int] = 1  # raised when its results change, so that stored ones are not added to

    def __post_init__(self) -> None:
        self.updates = 0  # the frames after the first that it has changed

    def start(self, frame: np.ndarray, box: np.ndarray | None) -> None:
        """Begins a sequence, before its first frame is corrected. `box` is None if the tracker was given none."""

    def correct(self, frame: np.ndarray) -> np.ndarray:
        """Returns `frame` itself if it needs nothing, and otherwise a corrected copy."""
        return frame

    def follow(self, box: np.ndarray) -> None:
        """Learns where the tracker has found the target in the frame that was just corrected."""

    def signals(self) -> dict[str, float]:
        """What it has measured of the latest frame, by name."""
        return {}

    def first_frame(self, frame: np.ndarray, box: np.ndarray | None) -> np.ndarray:
        """Begins a sequence, and returns its first frame corrected."""
        self.updates = 0
        self.start(frame, box)
        return self.correct(frame)

    def next_frame(self, frame: np.ndarray) -> np.ndarray:
        """Returns a later frame corrected."""
        corrected = self.correct(frame)
        if corrected is not frame:
            self.updates += 1
        return corrected


def stream_channels(frame: np.ndarray) -> list[slice]:
    """The channels of each stream in a frame, the visible one first."""
    return [slice(0, 3), slice(3, 6)] if frame.shape[2] > 3 else [slice(0, 3)]


def through_curves(frame: np.ndarray, curves: list[np.ndarray | None]) -> np.ndarray:
    """Applies a tone curve to each stream. A curve is 256 × 1 or 256 × channels, and None leaves its stream alone."""
    if all(curve is None for curve in curves):
        return frame
    images = []
    for channels, curve in zip(stream_channels(frame), curves, strict=True):
        image = channels_of(frame, channels) if len(curves) > 1 else frame
        if curve is not None:
            table = (curve + 0.5).clip(0, 255).astype(np.uint8)
            image = cv2.LUT(image, table[:, None])
        images.append(image)
    return np.atleast_3d(cv2.merge(images) if len(images) > 1 else images[0])
