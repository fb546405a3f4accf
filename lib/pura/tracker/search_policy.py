"""Where to search, and what to make of the network's answers."""

from collections.abc import Generator, Sequence
from typing import NamedTuple

import numpy as np

from pura.config import Model, Test
from pura.engine.requests import Estimate
from pura.tracker.crops import Region, box_at, center_of
from pura.tracker.motion import Motion


class SearchArea(NamedTuple):
    """Where a policy wants the network to search."""

    region: Region
    window: float  # the weight of the Hann window
    image: np.ndarray | None = None  # to cut the region from, in place of the frame
    hidden: np.ndarray | None = None  # a box that is painted over
    kept: np.ndarray | None = None  # a box that stays in view all the same


class Candidate(NamedTuple):
    """A place where the target may be, and the search that found it."""

    box: np.ndarray
    confidence: float  # that it is the target
    appearance: float  # the network's confidence, which knows nothing of motion
    region: Region
    estimate: Estimate


Searching = Generator[SearchArea, Estimate, Candidate]


class Decision(NamedTuple):
    """A frame's box, and the candidate that it comes from."""

    box: np.ndarray
    chosen: Candidate
    lost: bool
    was_searched: bool = True  # if not, the candidate is an earlier frame's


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
        candidate = Candidate(found, estimate.confidence, estimate.confidence, region, estimate)
        return Decision(self._moved(box, found, self.test.size_rate), candidate, lost=False)

    @property
    def motion(self) -> Motion | None:
        """Where the target is and where it is heading, if the policy can tell."""
        return None

    def avoid(self, others: Sequence[Motion]) -> None:
        """Is told of the other targets in the scene, as they were in the frame before the coming one."""

    def move_to(self, box: np.ndarray) -> None:
        """The camera has jumped, and the target with it."""

    def search_all_scales(self) -> None:
        """The camera has jumped, and nothing tells where to."""

    def _moved(self, box: np.ndarray, found: np.ndarray, size_rate: float) -> np.ndarray:
        return box_at(center_of(found), box[2:] + size_rate * (found[2:] - box[2:]))
