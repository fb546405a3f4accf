"""The input stage: correcting each stream of a frame before a tracker sees it. Usual video passes untouched.

Each frame is corrected from its own light alone. So a template and a search region stay alike when the light changes.
"""

import cv2
import numpy as np

from pura.data.images import channels_of
from pura.tracker.light import LEVELS, Light, channel_gains, fade, stretched, toned, without_veil

_THUMBNAIL = 64, 48
_HOT, _FAINT = 80, 55  # grey levels above black


class InputStage:
    """A frame has 1 or 3 channels, or 4 or 6 with the thermal ones last.

    `kind` is None, levels, auto, or gentle: `auto` for a network that brings each crop to one contrast by itself.
    """

    def __init__(self, kind: str | None) -> None:
        self.kind, self.updates, self.shift, self.gain = kind, 0, 0.0, 1.0

    def start(self, frame: np.ndarray, box: np.ndarray | None) -> np.ndarray:
        self.is_hot = [bool(self.kind) and _is_hot_target(frame[..., channels], box) for channels in _streams(frame)]
        corrected, self.updates = self(frame), 0
        return corrected

    def __call__(self, frame: np.ndarray) -> np.ndarray:
        """The frame itself if it needs nothing, and otherwise a corrected copy."""
        if self.kind is None:
            return frame
        small, streams = np.atleast_3d(cv2.resize(frame, _THUMBNAIL, interpolation=cv2.INTER_NEAREST)), _streams(frame)
        self.shift, self.gain, changed = 0.0, 1.0, {}
        for index, (channels, is_hot) in enumerate(zip(streams, self.is_hot, strict=False)):
            thumbnail = channels_of(small, channels)
            if thumbnail.any():  # a missing stream stays black
                light = Light.of(thumbnail)
                self.shift = max(self.shift, light.shift)
                if self.kind == "levels" or is_hot or index:  # in thermal, dark means cold
                    changed[index] = self._levels(frame, channels, light, is_hot)
                else:
                    changed[index] = self._auto(frame, channels, light, thumbnail)
        if all(image is None for image in changed.values()):
            return frame
        self.updates += 1
        images = [
            channels_of(frame, one) if (new := changed.get(at)) is None else new for at, one in enumerate(streams)
        ]
        return cv2.merge(images) if len(images) > 1 else images[0]

    def signals(self) -> dict[str, float]:
        """Of the stream that is worst off: its distance from usual light, and the gain at its mean."""
        return {"shift": self.shift, "gain": self.gain} if self.kind else {}

    def _dullness(self, light: Light) -> float:
        return fade(light.white - light.black, *((50, 30) if self.kind == "gentle" else (140, 90)))

    def _levels(self, frame: np.ndarray, channels: slice, light: Light, is_hot: bool) -> np.ndarray | None:
        strength = self._dullness(light)
        if strength and is_hot:
            strength *= fade(_hottest(frame, channels) - light.black, _HOT, _FAINT)
        return (
            self._through(channels_of(frame, channels), stretched(LEVELS, light, strength), light) if strength else None
        )

    def _auto(self, frame: np.ndarray, channels: slice, light: Light, thumbnail: np.ndarray) -> np.ndarray | None:
        values, gains = LEVELS, channel_gains(light)
        if gains is not None:
            values = light.black + (LEVELS - light.black) * gains
            light = Light.of(_looked_up(thumbnail, values))
        darkness, dullness = fade(light.mean, 50, 35) * (self.kind == "auto"), self._dullness(light)
        veil = fade(light.black, 90, 120) * fade(light.white, 180, 210)
        if gains is None and not (darkness or veil or dullness):
            return None
        image, curve = channels_of(frame, channels), stretched(values, light, max(dullness, veil))
        if veil:
            image = without_veil(image, thumbnail, light.black, veil)
        if darkness:
            curve += darkness * (toned(values, light) - curve)
        return self._through(image, curve, light)

    def _through(self, image: np.ndarray, curve: np.ndarray, light: Light) -> np.ndarray:
        at = min(int(light.mean), 254)
        self.gain = max(self.gain, float((curve[at + 1] - curve[at]).mean()))
        return _looked_up(image, curve)


def _streams(frame: np.ndarray) -> list[slice]:
    return [slice(0, 3), slice(3, 6)] if frame.shape[2] > 3 else [slice(0, 3)]


def _looked_up(image: np.ndarray, curve: np.ndarray) -> np.ndarray:
    """`curve` is 256 × 1, or 256 × channels."""
    return np.atleast_3d(cv2.LUT(image, (curve + 0.5).clip(0, 255).astype(np.uint8)[:, None]))


def _hottest(frame: np.ndarray, channels: slice) -> int:
    return int(frame[::2, ::2, channels.start].max())


def _is_hot_target(image: np.ndarray, box: np.ndarray | None) -> bool:
    """Whether this is a grey picture of something far brighter than the rest, as an aircraft is in a cold sky."""
    sample = image[::8, ::8]
    if np.std(sample[..., 0] - sample[..., -1].astype(np.float32)) > 1:  # even dark colour video has more
        return False
    if box is not None and np.isfinite(box).all():
        left, top, right, bottom = np.concatenate([box[:2], box[:2] + box[2:] + 1]).clip(0).astype(int)
        image = image[top:bottom, left:right]
    return bool(image.size and np.percentile(image[..., 0], 98) - np.percentile(sample, 75) > _FAINT)
