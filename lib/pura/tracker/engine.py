"""What the scheduler needs from a network, whichever runtime holds it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np


class TemplateCrop(NamedTuple):
    pixels: np.ndarray  # with three channels for each of the slot's streams
    size: np.ndarray  # the target's width and height, as fractions of the crop


class Search(NamedTuple):
    slot: int
    pixels: np.ndarray
    streams: tuple[int, ...]  # which of the slot's streams the crop holds
    window: float  # the weight of the Hann window on the score map
    adapts: bool  # only the first look at a frame does


@dataclass(frozen=True)
class Estimate:
    box: np.ndarray  # cx, cy, w, h as fractions of the search crop
    peak: float
    scores: np.ndarray  # one a stream
    signals: Mapping[str, float] = field(default_factory=dict)  # what the adaptation has measured

    @property
    def confidence(self) -> float:
        return float(np.sqrt(self.peak * self.scores.max()))

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.box.sum() + self.peak + self.scores.sum()))

    @classmethod
    def from_step(cls, values: np.ndarray, signals: Mapping[str, float]) -> "Estimate":
        values = values.astype(float)
        return cls(values[:4], float(values[4]), values[5:], signals)


class Engine(Protocol):
    """A slot is one target's templates and adaptation state."""

    slots: int
    takes_any_streams: bool  # if so, crops may have the three channels of one stream
    input_stage: str | None  # the one that its method asks for

    @property
    def adapter(self) -> Any: ...

    def start(self, slot: int, template: TemplateCrop, search: np.ndarray, resets: bool) -> None:
        """Begin a sequence: both templates are this crop. The adaptation may look at `search`."""

    def set_online(self, slot: int, stream: int, template: TemplateCrop) -> None: ...

    def locate(self, searches: Sequence[Search]) -> list[Estimate]:
        """They are of different slots, and have equally many streams."""

    def updates(self, slot: int) -> int:
        """The frames since its reset on which the adaptation changed something."""
