"""What the tracking loop needs from a network, whichever runtime holds it."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np


@dataclass(frozen=True)
class Estimate:
    box: np.ndarray  # cx, cy, w, h as fractions of the search crop
    peak: float
    scores: np.ndarray  # one a stream

    @property
    def confidence(self) -> float:
        return float(np.sqrt(self.peak * self.scores.max()))

    @classmethod
    def from_step(cls, values: np.ndarray) -> "Estimate":
        values = values.astype(float)
        return cls(values[:4], float(values[4]), values[5:])


class Engine(Protocol):
    takes_any_streams: bool  # if so, crops may have the three channels of one stream

    @property
    def updates(self) -> int:
        """The frames since `start` on which the adaptation changed something."""

    def start(self, template: np.ndarray, size: np.ndarray, search: np.ndarray) -> None:
        """Begin a sequence: both templates are this crop, and the adaptation is reset. It may look at `search`."""

    def set_online(self, modality: int, template: np.ndarray, size: np.ndarray) -> None: ...

    def locate(self, search: np.ndarray, window: float) -> Estimate:
        """`window` is the weight of the Hann window on the score map."""
