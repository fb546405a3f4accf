"""The terms in which a benchmark says how its toolkit scores results."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

Key = Literal[
    "precision",
    "normalized_precision",
    "success",
    "success_50",
    "success_75",
    "average_overlap",
    "long_term_precision",
    "long_term_recall",
    "f_score",
]
_MEANINGS = {
    "PR": "precision rate, the share of frames whose centre error is within the benchmark's threshold",
    "NPR": "the precision rate with the error measured in the target's size",
    "SR": "success rate, the area under the curve of frames whose overlap is above each threshold",
    "MPR": "the precision rate against the nearer of the two modalities' labels in each frame",
    "MSR": "the success rate against the better of the two modalities' labels in each frame",
    "AO": "average overlap",
    "SR0.5": "the share of frames whose overlap is above 0.5",
    "SR0.75": "the same above 0.75",
    "LT-Pr": "long-term precision, the mean overlap where the tracker is confident",
    "LT-Re": "long-term recall, the mean overlap where the target is present",
    "F": "their harmonic mean, at the confidence threshold that makes it highest",
}


@dataclass(frozen=True)
class Measure:
    """A curve over thresholds, and how a score is read from it.

    Attributes:
        key: The quantity, which is also its key in the JSON.
        name: Its heading in tables.
        highest: The last threshold. The first is 0.
        steps: The number of steps between them.
        read_at: The threshold at which the score is read. Without it, the score is the area under the curve.
        strict: Whether a value on a threshold fails.
        trapezoid: Whether the area is by the trapezoid rule, and not the mean.
        least_size: The smallest size of a label, where an error is divided by it.
    """

    key: Key
    name: str
    highest: float
    steps: int
    read_at: float | None = None
    strict: bool = False
    trapezoid: bool = False
    least_size: float | None = None

    @property
    def thresholds(self) -> np.ndarray:
        return np.linspace(0, self.highest, self.steps + 1)

    def score(self, curves: np.ndarray) -> np.ndarray:
        if self.read_at is not None:
            return curves[..., round(self.read_at / self.highest * self.steps)]
        return ((curves[..., 1:] + curves[..., :-1]) / 2 if self.trapezoid else curves).mean(-1)


@dataclass(frozen=True)
class MeanOverlap(Measure):
    """The mean overlap. Its curve has the success curve's mean between thresholds, so its area is exact."""

    def score(self, curves: np.ndarray) -> np.ndarray:
        return curves.sum(-1) / self.steps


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
    """How a benchmark's toolkit turns boxes into scores. The last of the `measures` ranks the trackers."""

    measures: tuple[Measure, ...]
    pools_frames: bool = False  # whether the mean is over all frames, rather than over sequences
    first_row_from_label: bool = False
    repeats_over_empty_rows: bool = False  # whether an empty result takes the box before it
    rounds_boxes: bool = False  # labels and results, to whole pixels
    # A label with a value that is NaN or not positive is blank. It is never a success under these two.
    blank_labels_are_precise: bool = False
    blank_labels_fail: bool = False
    drops_zero_curves: bool = False  # whether a sequence that passes no threshold is left out of the mean
    skips_absent_frames: bool = False
    skips_first_frame: bool = False
    when_absent: tuple[Measure, ...] = ()  # further measures, for data in which some target is absent
    one_row_short: tuple[str, ...] = ()  # the sequences whose results may lack their last row
    note: str | None = None  # for a table's caption


PR = Measure("precision", "PR", 50, 50, read_at=20)
SR = Measure("success", "SR", 1, 20, strict=True)
NPR = Measure("normalized_precision", "NPR", 0.5, 50, read_at=0.2)
AO = MeanOverlap("average_overlap", "AO", 1, 100)
MPR, MSR = replace(PR, name="MPR"), replace(SR, name="MSR")
# LaSOT's MATLAB toolkit, from which those of LasHeR and VisEvent descend.
LASOT_RULE = Rule(
    (PR, NPR, SR),
    first_row_from_label=True,
    repeats_over_empty_rows=True,
    blank_labels_are_precise=True,
    drops_zero_curves=True,
)
LONG_TERM = (
    LongTermMeasure("long_term_precision", "LT-Pr", 1, 100),
    LongTermMeasure("long_term_recall", "LT-Re", 1, 100),
    LongTermMeasure("f_score", "F", 1, 100),
)


def explained(measures: Iterable[Measure]) -> str:
    """What the measures' abbreviations mean, for a legend."""
    names = dict.fromkeys(measure.name for measure in measures if measure.name in _MEANINGS)
    return " ".join(f"{name}: {_MEANINGS[name]}." for name in names)
