"""The terms in which a benchmark says how its toolkit scores results."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

Key = Literal["precision", "normalized_precision", "success", "long_term_precision", "long_term_recall", "f_score"]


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
class LongTermMeasure(Measure):
    """VOT-LT's (Lukežič et al., 2018), read at the confidence threshold that gives the best F-score.

    Its curve is the precision at each threshold, and then the recall.
    """

    def score(self, curves: np.ndarray) -> np.ndarray:
        precision, recall = np.split(curves, 2, -1)
        f_score = 2 * precision * recall / (precision + recall).clip(1e-12)
        values = {"long_term_precision": precision, "long_term_recall": recall, "f_score": f_score}[self.key]
        return np.take_along_axis(values, f_score.argmax(-1)[..., None], -1)[..., 0]


@dataclass(frozen=True)
class Rule:
    measures: tuple[Measure, ...]
    pools_frames: bool = False
    first_row_from_label: bool = False
    repeats_over_empty_rows: bool = False
    blank_labels_are_precise: bool = False
    drops_zero_curves: bool = False
    skips_absent_frames: bool = False
    when_absent: tuple[Measure, ...] = ()  # further measures, for data in which some target is absent
    one_row_short: tuple[str, ...] = ()
    caveat: str | None = None


PR = Measure("precision", "PR", 50, 50, read_at=20)
SR = Measure("success", "SR", 1, 20, strict=True)
MPR, MSR = replace(PR, name="MPR"), replace(SR, name="MSR")
LONG_TERM = (
    LongTermMeasure("long_term_precision", "LT-Pr", 1, 100),
    LongTermMeasure("long_term_recall", "LT-Re", 1, 100),
    LongTermMeasure("f_score", "F", 1, 100),
)
