"""Where to search, and what to make of the network's answers."""

import math
from collections.abc import Generator, Sequence
from typing import NamedTuple

import numpy as np

from pura.config import Model, Test
from pura.tracker.camera_motion import CameraMotion
from pura.tracker.crops import Region, box_at, center_of, extent_of
from pura.tracker.engine import Estimate
from pura.tracker.redetection import Redetection

_SCALES = 1, 2, 1 / 2, 4, 1 / 4
_FRAMES_AT_ALL_SCALES = 30


class SearchArea(NamedTuple):
    """Where a policy wants the network to search."""

    region: Region
    window: float  # the weight of the Hann window
    image: np.ndarray | None = None  # to cut the region from, in place of the frame


class Candidate(NamedTuple):
    """A place where the target may be, and the search that found it."""

    box: np.ndarray
    confidence: float
    region: Region
    estimate: Estimate


Searching = Generator[SearchArea, Estimate, Candidate]


class Decision(NamedTuple):
    """A frame's box, and the candidate that it comes from."""

    box: np.ndarray
    chosen: Candidate
    lost: bool


class SearchPolicy:
    """The paper's policy: search around the last box, and believe every answer."""

    def __init__(self, test: Test, model: Model, image: np.ndarray, box: np.ndarray, channels: slice) -> None:
        self.test = test
        self.search_factor = model.search_factor

    def decide(self, image: np.ndarray, box: np.ndarray) -> Generator[SearchArea, Estimate, Decision]:
        """Yields the searches that a frame needs, and is sent each one's estimate. `box` is the last frame's."""
        region = Region.around(box, self.search_factor)
        estimate = yield SearchArea(region, self.test.window)
        # The paper's loop takes the crop to be centred on the last box, though its edges were rounded to pixels.
        found = box_at(center_of(box) + (estimate.box[:2] - 0.5) * region.side, estimate.box[2:] * region.side)
        candidate = Candidate(found, estimate.confidence, region, estimate)
        return Decision(self._moved(box, found, self.test.size_rate), candidate, lost=False)

    @property
    def expected_box(self) -> np.ndarray | None:
        """Where the target will be in the coming frame, if the policy can tell."""
        return None

    def avoid(self, boxes: Sequence[np.ndarray]) -> None:
        """Other targets are expected here in the coming frame."""

    def move_to(self, box: np.ndarray) -> None:
        """The camera has jumped, and the target with it."""

    def search_all_scales(self) -> None:
        """The camera has jumped, and nothing tells where to."""

    def _moved(self, box: np.ndarray, found: np.ndarray, size_rate: float) -> np.ndarray:
        return box_at(center_of(found), box[2:] + size_rate * (found[2:] - box[2:]))


class CautiousPolicy(SearchPolicy):
    """The long-term policy. When unsure, it also searches where the camera moved the target, and elsewhere."""

    def __init__(self, test: Test, model: Model, image: np.ndarray, box: np.ndarray, channels: slice) -> None:
        super().__init__(test, model, image, box, channels)
        self.camera = CameraMotion(image, channels)
        self.redetection = Redetection(image, box, channels, model.search_factor)
        self.frames_at_all_scales = 0

    def decide(self, image: np.ndarray, box: np.ndarray) -> Generator[SearchArea, Estimate, Decision]:
        test = self.test
        self.camera.see(image)
        best = yield from self._search_nearby(image, box)
        if best.confidence < test.found_above and test.camera_motion:
            motion = self.camera.latest()
            if np.linalg.norm(motion) > test.camera_motion * extent_of(box):
                moved = yield from self._search_after_camera(box + [*motion, 0, 0])
                best = max(best, moved, key=lambda candidate: candidate.confidence)
        for place in self._other_places(image, best.confidence):
            candidate = yield from self._search(place, window=0)
            if candidate.confidence > test.lost_below:
                verified = yield from self._verify(candidate)
                if verified.confidence > max(test.found_above, best.confidence):
                    best = verified
                    box = verified.box
        if best.confidence > test.hold_below:
            box = self._moved(box, best.box, test.size_rate * best.confidence)
        if best.confidence > test.found_above:
            self.redetection.remember(image, box)
            self.frames_at_all_scales = 0
        return Decision(box, best, lost=best.confidence < test.lost_below)

    def move_to(self, box: np.ndarray) -> None:
        self.redetection.move_to(box)

    def search_all_scales(self) -> None:
        self.frames_at_all_scales = _FRAMES_AT_ALL_SCALES

    def _search_nearby(self, image: np.ndarray, box: np.ndarray) -> Searching:
        """The frame's first search, around the last box."""
        return self._search(box, self.test.window)

    def _search_after_camera(self, moved_box: np.ndarray) -> Searching:
        """A search where the camera's motion has taken the last box."""
        return self._search(moved_box, self.test.window)

    def _verify(self, candidate: Candidate) -> Searching:
        """A search that is centred on a far candidate, where the network is at its best."""
        return self._search(candidate.box, window=1)

    def _other_places(self, image: np.ndarray, confidence: float) -> list[np.ndarray]:
        if not self.test.redetect:
            return []
        if self.frames_at_all_scales:
            self.frames_at_all_scales -= 1
            return [self.redetection.likeliest_place(image, scale) for scale in _SCALES]
        return [self.redetection.next_place(image)] if confidence < self.test.lost_below else []

    def _search(self, box: np.ndarray, window: float, image: np.ndarray | None = None) -> Searching:
        region = Region.around(box, self.search_factor)
        estimate = yield SearchArea(region, window, image)
        center, size = estimate.box.reshape(2, 2) * region.side
        midpoint, slope = self.test.calibration
        probability = (1 + math.tanh(slope * (estimate.confidence - midpoint) / 2)) / 2
        return Candidate(box_at(center + [region.left, region.top], size), probability, region, estimate)
