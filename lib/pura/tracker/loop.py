"""The one loop over a sequence. Its callers differ only in their frames and their writers."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pura.engine.scheduler import Steps, together
from pura.tracker.target import AnyTarget, Result


class PromptedFrame(NamedTuple):
    """A frame, and a box for each target that starts in it."""

    frame: np.ndarray
    prompts: Mapping[AnyTarget, ArrayLike]


def from_first_boxes(frames: Iterable[np.ndarray], boxes: Mapping[AnyTarget, ArrayLike]) -> Iterator[PromptedFrame]:
    """The frames of a sequence in which every target starts at the first one."""
    return (PromptedFrame(frame, {} if index else boxes) for index, frame in enumerate(frames))


def follow(
    frames: Iterable[PromptedFrame], write: Callable[[dict[AnyTarget, Result]], object], resets: bool = True
) -> Steps[None]:
    """Tracks every target from its first prompt on, and calls `write` with each frame's results.

    A further prompt starts its target again. Without `resets`, its adapter then keeps what it has learnt.
    """
    live: list[AnyTarget] = []
    for frame, prompts in frames:
        live += [target for target in prompts if target not in live]
        steps = [
            target.start(frame, prompts[target], resets) if target in prompts else target.step(frame) for target in live
        ]
        results = yield from together(steps)
        write(dict(zip(live, results, strict=True)))
