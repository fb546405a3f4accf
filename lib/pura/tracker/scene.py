"""Several targets in one video, which inform each other."""

import copy
from itertools import permutations

from pura.tracker.crops import overlap_of
from pura.tracker.target import AnyTarget

_APART = 0.4  # the largest overlap at which two boxes show two objects


class Scene:
    """Knows which targets are different objects. Two that have never been apart may be two ids on one object."""

    def __init__(self) -> None:
        self._different: set[tuple[AnyTarget, AnyTarget]] = set()

    def keep_apart(self, targets: list[AnyTarget]) -> None:
        """Tells each target of the other objects' motion, before the next frame."""
        motions = {target: copy.copy(motion) for target in targets if (motion := target.motion) is not None}
        for first, second in permutations(motions, 2):
            if overlap_of(motions[first].box, motions[second].box) <= _APART:
                self._different.add((first, second))
        for target in targets:
            target.avoid([motion for other, motion in motions.items() if (target, other) in self._different])
