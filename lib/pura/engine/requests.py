"""What the scheduler needs from a network, whichever runtime holds it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from pura.tta.preprocessing.preprocessor import Preprocessor


class TemplateCrop(NamedTuple):
    """A crop around the target, as the network takes a template."""

    pixels: np.ndarray  # side × side × 3·streams, in uint8
    size: np.ndarray  # the target's width and height, as fractions of the crop


class Start(NamedTuple):
    """The beginning of a sequence. Both of the slot's templates become `template`."""

    slot: int
    template: TemplateCrop
    search: np.ndarray  # the first frame's search crop
    box: np.ndarray  # the target's cx, cy, w, h as fractions of that crop
    modalities: tuple[str, ...]  # of the streams: "visible" or "thermal"
    resets: bool  # whether the adaptation starts anew


class Search(NamedTuple):
    """A search crop in which to locate a slot's target."""

    slot: int
    pixels: np.ndarray
    streams: tuple[int, ...]  # which of the slot's streams the crop holds
    window: float  # the weight of the Hann window on the score map
    adapts: bool  # only the first search in a frame does


class SetOnline(NamedTuple):
    """A new online template for one of a slot's streams."""

    slot: int
    stream: int
    template: TemplateCrop


class DecidedFrame(NamedTuple):
    """A frame's decided box, for an adapter that watches frames."""

    slot: int
    number: int
    box: np.ndarray  # cx, cy, w, h as fractions of the chosen search's crop
    confidence: float
    forward_pass: Any  # from that search's estimate


@dataclass(frozen=True)
class Estimate:
    """The network's answer to a search."""

    box: np.ndarray  # cx, cy, w, h as fractions of the search crop
    peak: float  # the score map's value there
    scores: np.ndarray  # each stream's score head's answer
    signals: Mapping[str, float] = field(default_factory=dict)  # what the adapter has measured
    forward_pass: Any = None  # the adapted module's input and output, if its adapter watches frames

    @property
    def confidence(self) -> float:
        return float(np.sqrt(self.peak * self.scores.max()))

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.box.sum() + self.peak + self.scores.sum()))

    @classmethod
    def from_step(cls, values: np.ndarray, signals: Mapping[str, float], forward_pass: Any = None) -> "Estimate":
        """The estimate in a row of `FrameStep`'s output."""
        values = values.astype(float)
        return cls(values[:4], float(values[4]), values[5:], signals, forward_pass)


class Engine(Protocol):
    """A network that serves several targets. A slot holds one target's templates and adaptation state."""

    slots: int
    takes_any_streams: bool  # if so, crops may have the three channels of one stream

    @property
    def adapter(self) -> Any: ...

    def new_preprocessor(self) -> Preprocessor:
        """The frame correction that its method asks for, for one target."""

    def start(self, start: Start) -> None: ...

    def set_online(self, update: SetOnline) -> None: ...

    def locate(self, searches: Sequence[Search]) -> list[Estimate]:
        """Answers searches of different slots, which have equally many streams."""

    def report(self, report: DecidedFrame) -> None:
        """Hands a decided frame to the adapter. It is called only for estimates that hold a forward pass."""

    def updates(self, slot: int) -> int:
        """The frames since the slot's reset on which the adapter changed something."""
