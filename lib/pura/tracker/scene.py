"""Several targets in one video, which inform each other."""

from itertools import permutations

import numpy as np

from pura.tracker.crops import overlap_of
from pura.tracker.target import AnyTarget

_APART = 0.4  # the largest overlap at which two boxes show two objects


class Scene:
    """Knows which targets are different objects. Two that have never been apart may be two ids on one object."""

    def __init__(self) -> None:
        self._different: set[tuple[AnyTarget, AnyTarget]] = set()

    def keep_apart(self, targets: list[AnyTarget]) -> None:
        """Tells each target where the other objects will be in the next frame."""
        expected = {target: box for target in targets if (box := target.expected_box) is not None}
        for first, second in permutations(expected, 2):
            if overlap_of(expected[first], expected[second]) <= _APART:
                self._different.add((first, second))
        for target in targets:
            others: list[np.ndarray] = [box for other, box in expected.items() if (target, other) in self._different]
            target.avoid(others)
