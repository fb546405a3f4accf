"""Any frame of the footage as one JPEG, with its streams side by side."""

import itertools
import math
import threading
from collections.abc import Generator
from dataclasses import replace

import cv2
import numpy as np

from pura.footage.cameras import Cameras
from pura.footage.pairing import Pair
from pura.media.images import resized, to_rgb

_KEPT, _READ_ON, _READ_BACK = 32, 12, 12  # frames
_WIDEST = 1920


class Pictures:
    """Reads frames for the page, and keeps the latest."""

    def __init__(self, cameras: Cameras, times: list[float], size: tuple[int, int]) -> None:
        self.cameras, self.times, self.size = cameras, times, size
        self.kept: dict[int, bytes] = {}
        self.pairs: Generator[Pair, None, None] | None = None
        self.number = 0
        self.lock = threading.Lock()

    def exact(self, number: int) -> bytes:
        with self.lock:
            if number not in self.kept:
                self._read_to(number)
            return self.kept.get(number) or self.kept[self.number]  # damaged footage may end early

    def rough(self, number: int) -> bytes:
        """A frame nearby that is quick to decode, for scrubbing."""
        return self.kept.get(number) or self._encoded(replace(self.cameras.footage).glimpse(self.times[number - 1]))

    def _read_to(self, number: int) -> None:
        if self.pairs is None or not self.number < number <= self.number + _READ_ON:
            # Whoever steps back once will again, and each step would decode from the key frame.
            steps_back = number + 1 in self.kept
            first = max(number - _READ_BACK, 1) if steps_back else number
            if self.pairs:
                self.pairs.close()
            self.pairs = replace(self.cameras.footage, start=self.times[first - 1], end=math.inf).pairs()
        for pair in self.pairs:
            self.number = pair.number
            self.kept = dict([*self.kept.items(), (pair.number, self._encoded(pair))][-_KEPT:])
            if pair.number >= number:
                return

    def of_cameras(self, pair: Pair) -> dict[str, np.ndarray]:
        """Each stream's own picture in RGB, aligned and at the size of the boxes. A missing one is black."""
        width, height = self.size
        thermal = None if pair.thermal is None else self.cameras.alignment.warp(pair.thermal, width, height)
        streams = itertools.compress((("visible", pair.visible), ("infrared", thermal)), self.cameras.footage.has)
        black = np.zeros((height, width, 3), np.uint8)
        return {name: black if image is None else resized(to_rgb(image), width, height) for name, image in streams}

    def _encoded(self, pair: Pair) -> bytes:
        width = min(self.size[0], _WIDEST)
        height = max(round(self.size[1] * width / self.size[0]), 1)
        images = [resized(image, width, height) for image in self.of_cameras(pair).values()]
        joined = cv2.cvtColor(cv2.hconcat(images), cv2.COLOR_RGB2BGR)
        return cv2.imencode(".jpg", joined, [cv2.IMWRITE_JPEG_QUALITY, 88])[1].tobytes()
