"""The objects that a candidate could be in place of the target."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pura.tracker.camera_motion import CameraStep
from pura.tracker.crops import overlap_of
from pura.tracker.motion import Motion
from pura.tracker.search_policy import Candidate

_AS_SURE = 0.7  # two views of one object get at least this fraction of each other's confidence
_FORGOTTEN_SPREAD = 3  # a look-alike whose place has become so uncertain is dropped


class LookAlike(NamedTuple):
    """An object that the network has taken for the target, and the confidence that it got."""

    motion: Motion
    appearance: float

    def could_be(self, candidate: Candidate) -> bool:
        """Whether a candidate may be this object. It is not if it resembles the target far more than this did."""
        return self.appearance > _AS_SURE * candidate.appearance


class Rivals:
    """The scene's other targets, and the look-alikes that have been noticed."""

    def __init__(self) -> None:
        self.targets: Sequence[Motion] = ()
        self.look_alikes: list[LookAlike] = []

    def predict(self, camera: CameraStep) -> None:
        """Moves them all into the next frame."""
        self.targets = [target.predicted(camera) for target in self.targets]
        self.look_alikes = [
            LookAlike(motion.predicted(camera), appearance)
            for motion, appearance in self.look_alikes
            if motion.spread < _FORGOTTEN_SPREAD
        ]

    def touch(self, box: np.ndarray) -> bool:
        """Whether any of them overlaps a box."""
        return self.targets_touch(box) or any(overlap_of(box, other.motion.box) for other in self.look_alikes)

    def targets_touch(self, box: np.ndarray) -> bool:
        """Whether another target overlaps a box."""
        return any(overlap_of(box, target.box) for target in self.targets)

    def likelihood(self, candidate: Candidate) -> float:
        """The sum of their likelihoods of being this candidate."""
        return sum(motion.likelihood(candidate.box) for motion in self._suspects(candidate))

    def observe(self, candidate: Candidate) -> None:
        """Gives a candidate to the likeliest of them. Another target follows its own searches, and ignores it."""
        owner = max(self._suspects(candidate), key=lambda motion: motion.likelihood(candidate.box))
        if owner not in self.targets:
            owner.observe(candidate.box)

    def _suspects(self, candidate: Candidate) -> list[Motion]:
        look_alikes = [other.motion for other in self.look_alikes if other.could_be(candidate)]
        return [*self.targets, *look_alikes]
