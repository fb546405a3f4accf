"""Any frame of the footage as the tracker sees it, in one JPEG with its streams side by side."""

import itertools
import math
import threading
from collections.abc import Callable, Generator
from dataclasses import replace

import cv2
import numpy as np

from pura.footage.history import CameraHistory
from pura.footage.pairing import Pair
from pura.footage.watch import WatchedFrame
from pura.media.images import resized

_MOST_KEPT, _READ_ON, _READ_BACK = 32, 12, 12  # frames
_KEPT_BYTES = 2**28
_WIDEST = 1920


def streams_of(watched: WatchedFrame, has: tuple[bool, bool]) -> dict[str, np.ndarray]:
    """Each stream that the footage `has`, by its folder's name: as it is tracked, but in its camera's own polarity."""
    images = watched.frame[..., :3], watched.frame[..., 3:]
    shown = (255 - image if is_inverted else image for image, is_inverted in zip(images, watched.inverted, strict=True))
    return dict(itertools.compress(zip(("visible", "infrared"), map(np.ascontiguousarray, shown), strict=True), has))


class Pictures:
    """Reads frames for the page, and keeps the latest. The boxes in a frame decide a deep stream's contrast."""

    def __init__(
        self, history: CameraHistory, times: list[float], boxes_at: Callable[[int], list[list[float]]]
    ) -> None:
        self.history, self.times, self.boxes_at = history, times, boxes_at
        self.footage = history.cameras.footage
        self.kept: dict[int, Pair] = {}
        self.pairs: Generator[Pair, None, None] | None = None
        self.number = 0
        self.lock = threading.Lock()

    def exact(self, number: int) -> bytes:
        with self.lock:
            if number not in self.kept:
                self._read_to(number)
            pair = self.kept.get(number) or self.kept[self.number]  # damaged footage may end early
        return self._encoded(pair)

    def rough(self, number: int) -> bytes:
        """A frame nearby that is quick to decode, for scrubbing."""
        pair = self.kept.get(number) or replace(self.footage).glimpse(self.times[number - 1])
        return self._encoded(pair._replace(number=number))

    def _read_to(self, number: int) -> None:
        if self.pairs is None or not self.number < number <= self.number + _READ_ON:
            # Whoever steps back once will again, and each step would decode from the key frame.
            steps_back = number + 1 in self.kept
            first = max(number - _READ_BACK, 1) if steps_back else number
            if self.pairs:
                self.pairs.close()
            self.pairs = replace(self.footage, start=self.times[first - 1], end=math.inf).pairs()
        for pair in self.pairs:
            self.number = pair.number
            room = min(_MOST_KEPT, _KEPT_BYTES // (2 * pair.leading.nbytes) + 1)
            self.kept = dict([*self.kept.items(), (pair.number, pair)][-room:])
            if pair.number >= number:
                return

    def _encoded(self, pair: Pair) -> bytes:
        watched = self.history.watch_from(pair.number)(pair, self.boxes_at(pair.number))
        full_width, full_height = self.history.size
        width = min(full_width, _WIDEST)
        height = max(round(full_height * width / full_width), 1)
        images = [resized(image, width, height) for image in streams_of(watched, self.footage.has).values()]
        joined = cv2.cvtColor(cv2.hconcat(images), cv2.COLOR_RGB2BGR)
        return cv2.imencode(".jpg", joined, [cv2.IMWRITE_JPEG_QUALITY, 88])[1].tobytes()
