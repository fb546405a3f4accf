"""Where to search, and what to make of the network's answers."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pura.config import Model, Test
from pura.tracker.camera_motion import CameraMotion
from pura.tracker.crops import Region, box_at, center_of, extent_of
from pura.tracker.engine import Estimate
from pura.tracker.redetection import Redetection

Look = Callable[[Region, float], Estimate]  # runs the network on a region, with this weight of the Hann window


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

    def decide(self, image: np.ndarray, box: np.ndarray, look: Look) -> Decision:
        region = Region.around(box, self.search_factor)
        estimate = look(region, self.test.window)
        # The paper's loop takes the crop to be centred on the last box, though its edges were rounded to pixels.
        found = box_at(center_of(box) + (estimate.box[:2] - 0.5) * region.side, estimate.box[2:] * region.side)
        return Decision(self._moved(box, found, self.test.size_rate), estimate.confidence, False, estimate.scores)

    def _moved(self, box: np.ndarray, found: np.ndarray, size_rate: float) -> np.ndarray:
        return box_at(center_of(found), box[2:] + size_rate * (found[2:] - box[2:]))


class CautiousPolicy(SearchPolicy):
    """The same while the target is seen. When it is not, it also looks where the camera moved it, and elsewhere."""

    def __init__(self, test: Test, model: Model, image: np.ndarray, box: np.ndarray, channels: slice) -> None:
        super().__init__(test, model, image, box, channels)
        self.camera = CameraMotion(image, channels)
        self.redetection = Redetection(image, box, channels, model.search_factor)

    def decide(self, image: np.ndarray, box: np.ndarray, look: Look) -> Decision:
        test = self.test
        self.camera.see(image)
        best = self._sight(look, box, test.window)
        if best.confidence < test.found_above and test.camera_motion:
            motion = self.camera.latest()
            if np.linalg.norm(motion) > test.camera_motion * extent_of(box):
                best = max(best, self._sight(look, box + [*motion, 0, 0], test.window), key=lambda one: one.confidence)
        if best.confidence < test.lost_below and test.redetect:
            candidate = self._sight(look, self.redetection.next_place(image), 0)
            if candidate.confidence > test.lost_below:
                # Verified from a crop centred on it, where the network is at its best.
                verified = self._sight(look, candidate.box, 1)
                if verified.confidence > test.found_above:
                    best, box = verified, verified.box
        lost = best.confidence < test.lost_below
        if best.confidence > test.hold_below:
            box = self._moved(box, best.box, test.size_rate * best.confidence)
        if best.confidence > test.found_above:
            self.redetection.remember(image, box)
        return Decision(box, best.confidence, lost, best.scores * (not lost))

    def _sight(self, look: Look, box: np.ndarray, window: float) -> Sighting:
        region = Region.around(box, self.search_factor)
        estimate = look(region, window)
        center, size = estimate.box.reshape(2, 2) * region.side
        midpoint, slope = self.test.calibration
        probability = (1 + math.tanh(slope * (estimate.confidence - midpoint) / 2)) / 2
        return Sighting(box_at(center + [region.left, region.top], size), probability, estimate.scores)
