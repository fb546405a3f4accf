"""Levels, the trivial rival: a frame of low contrast is stretched to the usual range."""

from dataclasses import dataclass

import numpy as np

from pura.tta.preprocessing.light import GREY_LEVELS, Light, fade, gain_at, thumbnail_of
from pura.tta.preprocessing.preprocessor import Preprocessor, stream_channels, through_curves

_RANGE, _MIDDLE, _MOST_GAIN = 220, 122, 8
_FADE_IN = 140, 90  # the frame's range at which the stretch begins, and at which it is full
_HOT, _FAINT = 80, 55  # grey levels above the background


@dataclass(eq=False, repr=False)
class Levels(Preprocessor):
    """Stretches each stream between its black and white points. A hot target against a cold sky is left alone."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._signals = {"shift": 0.0, "gain": 1.0}

    def start(self, frame: np.ndarray, box: np.ndarray | None) -> None:
        self._shows_hot_target = [_shows_hot_target(frame[..., channels], box) for channels in stream_channels(frame)]

    def correct(self, frame: np.ndarray) -> np.ndarray:
        thumbnail = thumbnail_of(frame)
        curves: list[np.ndarray | None] = []
        shifts, gains = [0.0], [1.0]
        for channels, is_hot in zip(stream_channels(frame), self._shows_hot_target, strict=True):
            if not thumbnail[..., channels].any():  # a missing stream stays black
                curves.append(None)
                continue
            light = Light.of(thumbnail[..., channels])
            strength = fade(light.white - light.black, *_FADE_IN)
            if strength and is_hot:
                hottest = int(frame[::2, ::2, channels.start].max())
                strength *= fade(hottest - light.black, _HOT, _FAINT)
            curves.append(_stretch(light, strength) if strength else None)
            shifts.append(light.shift)
            gains.append(gain_at(curves[-1], light.mean))
        self._signals = {"shift": max(shifts), "gain": max(gains)}
        return through_curves(frame, curves)

    def signals(self) -> dict[str, float]:
        """The largest `shift` from usual light among the streams, and the largest `gain`."""
        return self._signals


def _stretch(light: Light, strength: float) -> np.ndarray:
    gain = min(_RANGE / max(light.white - light.black, 1), _MOST_GAIN)
    stretched = _MIDDLE + gain * (GREY_LEVELS - (light.black + light.white) / 2)
    return GREY_LEVELS + strength * (stretched - GREY_LEVELS)


def _shows_hot_target(image: np.ndarray, box: np.ndarray | None) -> bool:
    """Whether this is a grey picture of something far brighter than the rest, as an aircraft is in a cold sky."""
    sample = image[::8, ::8]
    has_color = np.std(sample[..., 0] - sample[..., -1].astype(np.float32)) > 1
    if has_color:
        return False
    if box is not None and np.isfinite(box).all():
        left, top, right, bottom = np.concatenate([box[:2], box[:2] + box[2:] + 1]).clip(0).astype(int)
        image = image[top:bottom, left:right]
    return bool(image.size and np.percentile(image[..., 0], 98) - np.percentile(sample, 75) > _FAINT)
