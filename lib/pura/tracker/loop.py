"""The one loop over a sequence. Its callers differ only in their frames and their writers."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pura.engine.scheduler import Steps, together
from pura.media.images import resized
from pura.tracker.target import AnyTarget, Result


class PromptedFrame(NamedTuple):
    """A frame, and a box for each target that starts in it."""

    frame: np.ndarray
    prompts: Mapping[AnyTarget, ArrayLike]


def from_first_boxes(frames: Iterable[np.ndarray], boxes: Mapping[AnyTarget, ArrayLike]) -> Iterator[PromptedFrame]:
    """The frames of a sequence in which every target starts at the first one."""
    return (PromptedFrame(frame, {} if index else boxes) for index, frame in enumerate(frames))


class AtFirstSize:
    """A labelled sequence's frames at the size of its first, since a target tracks in those pixels."""

    def __init__(self, frames: Iterable[np.ndarray]) -> None:
        self.frames = frames
        self.scale = np.ones(4)

    def __iter__(self) -> Iterator[np.ndarray]:
        size = None
        for frame in self.frames:
            size = size or frame.shape[1::-1]
            self.scale = np.tile(np.divide(frame.shape[1::-1], size), 2)
            yield resized(frame, *size)

    def in_own_pixels(self, result: Result) -> Result:
        """A result in the latest frame, with its box in that frame's own pixels, as its label is."""
        return result if (self.scale == 1).all() else replace(result, box=(result.box * self.scale).tolist())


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
