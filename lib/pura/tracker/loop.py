"""The one loop over a sequence. Its callers differ in their frames and their writers."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pura.tracker.scheduler import Steps, together
from pura.tracker.target import AnyTarget, Result


class Cue(NamedTuple):
    """A frame, and the targets that are given a box in it."""

    frame: np.ndarray
    boxes: Mapping[AnyTarget, ArrayLike]


def from_first_boxes(frames: Iterable[np.ndarray], boxes: Mapping[AnyTarget, ArrayLike]) -> Iterable[Cue]:
    return (Cue(frame, {} if index else boxes) for index, frame in enumerate(frames))


def follow(cues: Iterable[Cue], write: Callable[[dict[AnyTarget, Result]], object], resets: bool = True) -> Steps[None]:
    """A target is live from its first box on, and a further box starts it again."""
    live: dict[AnyTarget, None] = {}
    for frame, boxes in cues:
        live |= dict.fromkeys(boxes)
        steps = [
            target.start(frame, boxes[target], resets) if target in boxes else target.step(frame) for target in live
        ]
        write(dict(zip(live, (yield from together(steps)), strict=True)))
