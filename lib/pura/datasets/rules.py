"""The terms in which a benchmark says how its toolkit scores results."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

Key = Literal["precision", "normalized_precision", "success"]


@dataclass(frozen=True)
class Measure:
    key: Key
    name: str
    highest: float
    steps: int
    read_at: float | None = None  # without it, the score is the area under the curve
    strict: bool = False  # whether a value on the threshold fails
    trapezoid: bool = False

    @property
    def thresholds(self) -> np.ndarray:
        return np.linspace(0, self.highest, self.steps + 1)

    def score(self, curves: np.ndarray) -> np.ndarray:
        if self.read_at is not None:
            return curves[..., round(self.read_at / self.highest * self.steps)]
        return ((curves[..., 1:] + curves[..., :-1]) / 2 if self.trapezoid else curves).mean(-1)


@dataclass(frozen=True)
class Rule:
    measures: tuple[Measure, ...]
    pools_frames: bool = False
    first_row_from_label: bool = False
    repeats_over_empty_rows: bool = False
    blank_labels_are_precise: bool = False
    drops_zero_curves: bool = False
    one_row_short: tuple[str, ...] = ()
    caveat: str | None = None


PR = Measure("precision", "PR", 50, 50, read_at=20)
SR = Measure("success", "SR", 1, 20, strict=True)
MPR, MSR = replace(PR, name="MPR"), replace(SR, name="MSR")
