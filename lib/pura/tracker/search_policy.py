"""Where to search, and what to make of the network's answers."""

import math
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from pura.config import Model, Test
from pura.tracker.camera_motion import CameraMotion
from pura.tracker.crops import Region, box_at, center_of, extent_of
from pura.tracker.engine import Estimate
from pura.tracker.redetection import Redetection

_SCALES = 1, 2, 1 / 2, 4, 1 / 4
_FRAMES_AT_ALL_SCALES = 30


class Look(NamedTuple):
    region: Region
    window: float  # the weight of the Hann window


class Decision(NamedTuple):
    box: np.ndarray
    confidence: float
    lost: bool
    template_scores: np.ndarray  # for each stream, how good a template this view would make


class Sighting(NamedTuple):
    box: np.ndarray
    confidence: float
    scores: np.ndarray


class SearchPolicy:
    """The paper's: search around the last box, and believe every answer."""

    def __init__(self, test: Test, model: Model, image: np.ndarray, box: np.ndarray, channels: slice) -> None:
        self.test, self.search_factor = test, model.search_factor

    def decide(self, image: np.ndarray, box: np.ndarray) -> Generator[Look, Estimate, Decision]:
        region = Region.around(box, self.search_factor)
        estimate = yield Look(region, self.test.window)
        # The paper's loop takes the crop to be centred on the last box, though its edges were rounded to pixels.
        found = box_at(center_of(box) + (estimate.box[:2] - 0.5) * region.side, estimate.box[2:] * region.side)
        return Decision(self._moved(box, found, self.test.size_rate), estimate.confidence, False, estimate.scores)

    def move_to(self, box: np.ndarray) -> None:
        """The camera has jumped, and the target with it."""

    def search_all_scales(self) -> None:
        """The camera has jumped, and nothing tells where to."""

    def _moved(self, box: np.ndarray, found: np.ndarray, size_rate: float) -> np.ndarray:
        return box_at(center_of(found), box[2:] + size_rate * (found[2:] - box[2:]))


class CautiousPolicy(SearchPolicy):
    """The same while the target is seen. When it is not, it also looks where the camera moved it, and elsewhere."""

    def __init__(self, test: Test, model: Model, image: np.ndarray, box: np.ndarray, channels: slice) -> None:
        super().__init__(test, model, image, box, channels)
        self.camera = CameraMotion(image, channels)
        self.redetection = Redetection(image, box, channels, model.search_factor)
        self.frames_at_all_scales = 0

    def decide(self, image: np.ndarray, box: np.ndarray) -> Generator[Look, Estimate, Decision]:
        test = self.test
        self.camera.see(image)
        best = yield from self._sight(box, test.window)
        if best.confidence < test.found_above and test.camera_motion:
            motion = self.camera.latest()
            if np.linalg.norm(motion) > test.camera_motion * extent_of(box):
                moved = yield from self._sight(box + [*motion, 0, 0], test.window)
                best = max(best, moved, key=lambda one: one.confidence)
        for place in self._other_places(image, best.confidence):
            candidate = yield from self._sight(place, 0)
            if candidate.confidence > test.lost_below:
                # Verified from a crop centred on it, where the network is at its best.
                verified = yield from self._sight(candidate.box, 1)
                if verified.confidence > max(test.found_above, best.confidence):
                    best, box = verified, verified.box
        lost = best.confidence < test.lost_below
        if best.confidence > test.hold_below:
            box = self._moved(box, best.box, test.size_rate * best.confidence)
        if best.confidence > test.found_above:
            self.redetection.remember(image, box)
            self.frames_at_all_scales = 0
        return Decision(box, best.confidence, lost, best.scores * (not lost))

    def move_to(self, box: np.ndarray) -> None:
        self.redetection.move_to(box)

    def search_all_scales(self) -> None:
        self.frames_at_all_scales = _FRAMES_AT_ALL_SCALES

    def _other_places(self, image: np.ndarray, confidence: float) -> list[np.ndarray]:
        if self.frames_at_all_scales and self.test.redetect:
            self.frames_at_all_scales -= 1
            return [self.redetection.likeliest_place(image, scale) for scale in _SCALES]
        return [self.redetection.next_place(image)] if confidence < self.test.lost_below and self.test.redetect else []

    def _sight(self, box: np.ndarray, window: float) -> Generator[Look, Estimate, Sighting]:
        region = Region.around(box, self.search_factor)
        estimate = yield Look(region, window)
        center, size = estimate.box.reshape(2, 2) * region.side
        midpoint, slope = self.test.calibration
        probability = (1 + math.tanh(slope * (estimate.confidence - midpoint) / 2)) / 2
        return Sighting(box_at(center + [region.left, region.top], size), probability, estimate.scores)
