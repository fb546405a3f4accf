"""Auto keeps a video's light steady and usable, without knowing what has gone wrong with it.

Each stream passes two steps. A `Steadier` undoes what the camera has done since the frame before. Then a `Contrast`
curve spreads the values of a faint or dark picture over the usual range. Ordinary video passes both untouched.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from pura.media.images import channels_of
from pura.tta.preprocessing.contrast import Contrast
from pura.tta.preprocessing.light import Light, gain_at
from pura.tta.preprocessing.preprocessor import Preprocessor, stream_channels, through_curves
from pura.tta.preprocessing.steadier import Steadier, as_rgb, small_picture


@dataclass(eq=False, repr=False)
class Auto(Preprocessor):
    """Our default method. `normalized_crops` is for a tracker that brings each crop to one contrast by itself."""

    normalized_crops: bool = False

    revision = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        self._signals = {"shift": 0.0, "gain": 1.0}

    def start(self, frame: np.ndarray, box: np.ndarray | None) -> None:
        self._box = box if box is not None and _is_usable(box) else None
        self._streams = [_Stream(channels, self.normalized_crops) for channels in stream_channels(frame)]

    def correct(self, frame: np.ndarray) -> np.ndarray:
        images = [stream.corrected(frame, self._box) for stream in self._streams]
        self._signals = {
            "shift": max(stream.shift for stream in self._streams),
            "gain": max(stream.gain for stream in self._streams),
        }
        if all(image is None for image in images):
            return frame
        pairs = zip(images, self._streams, strict=True)
        parts = [channels_of(frame, stream.channels) if image is None else image for image, stream in pairs]
        return parts[0] if len(parts) == 1 else cv2.merge(parts)

    def follow(self, box: np.ndarray) -> None:
        if _is_usable(box):
            self._box = box

    def signals(self) -> dict[str, float]:
        """The largest `shift` from usual light among the streams, and the largest `gain` in contrast."""
        return self._signals


class _Stream:
    """Corrects some `channels` of each frame, and keeps their latest `shift` and `gain`."""

    def __init__(self, channels: slice, normalized_crops: bool) -> None:
        self.channels = channels
        self.normalized_crops = normalized_crops
        self.steadier: Steadier | None = None
        self.contrast: Contrast | None = None
        self.shift = 0.0
        self.gain = 1.0

    def corrected(self, frame: np.ndarray, box: np.ndarray | None) -> np.ndarray | None:
        """The stream's corrected image, or None if it needs nothing."""
        thumbnail = small_picture(frame, self.channels)
        self.shift, self.gain = 0, 1
        if not thumbnail.any():  # a missing stream stays black
            return None
        light = Light.of(thumbnail)
        self.shift = light.shift
        if self.steadier is None or self.contrast is None:
            self.steadier = Steadier(thumbnail)
            self.contrast = Contrast(as_rgb(frame, self.channels), box, self.normalized_crops)
        self.steadier.observe(thumbnail)
        transform = self.steadier.transform
        image = frame[..., self.channels]
        if transform:
            image = transform(as_rgb(frame, self.channels))
            thumbnail = transform(thumbnail)
            self.gain = math.sqrt((Light.of(thumbnail).variance + 1) / (light.variance + 1))
        curve = self.contrast.curve_for(image, thumbnail, box)
        if curve is not None:
            self.gain *= gain_at(curve, float(thumbnail.mean()))
            image = through_curves(image if transform else as_rgb(frame, self.channels), [curve])
        elif not transform:
            return None
        return image if frame[..., self.channels].shape[2] == 3 else image[..., :1]


def _is_usable(box: np.ndarray) -> bool:
    return math.isfinite(box.sum()) and box[2] > 0 and box[3] > 0


def shift_of(frame: np.ndarray) -> float:
    """The `shift` that `Auto` signals for a frame. A black stream is missing, and does not count."""
    thumbnails = (small_picture(frame, channels) for channels in stream_channels(frame))
    return max((Light.of(thumbnail).shift for thumbnail in thumbnails if thumbnail.any()), default=0.0)
