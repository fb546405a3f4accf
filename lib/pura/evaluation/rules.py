"""How each benchmark's toolkit scores and stores results."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from pura.data.layouts import layout_named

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
    title: str
    measures: tuple[Measure, ...]
    toolkit_file: str
    toolkit_corners: bool = False
    pools_frames: bool = False
    first_row_from_label: bool = False
    repeats_over_empty_rows: bool = False
    blank_labels_are_precise: bool = False
    drops_zero_curves: bool = False
    one_row_short: tuple[str, ...] = ()
    caveat: str | None = None


_PR = Measure("precision", "PR", 50, 50, read_at=20)
_NPR = Measure("normalized_precision", "NPR", 0.5, 50, read_at=0.2)
_SR = Measure("success", "SR", 1, 20, strict=True)
_MPR, _MSR = replace(_PR, name="MPR"), replace(_SR, name="MSR")

RULES = {
    "gtot": Rule(
        "GTOT",
        (replace(_MPR, highest=25, read_at=5, strict=True), replace(_MSR, steps=50, trapezoid=True)),
        "BBresults/{tracker}/{tracker}_{sequence}.txt",
        toolkit_corners=True,
        pools_frames=True,
    ),
    "rgbt210": Rule(
        "RGBT210",
        (_PR, _SR),
        "BBresults/{tracker}_{sequence}.txt",
        toolkit_corners=True,
        first_row_from_label=True,
        caveat="RGBT210 is scored by the rgbt package's rule, which has not been checked against the MATLAB toolkit.",
    ),
    "rgbt234": Rule(
        "RGBT234",
        (_MPR, _MSR),
        "BBresults/{tracker}_{sequence}.txt",
        toolkit_corners=True,
        one_row_short=("orangeman1",),
    ),
    "lasher": Rule(
        "LasHeR",
        (_PR, _NPR, _SR),
        "tracking_results/{tracker}_tracking_result/{sequence}.txt",
        first_row_from_label=True,
        repeats_over_empty_rows=True,
        blank_labels_are_precise=True,
        drops_zero_curves=True,
    ),
    "vtuav": Rule(
        "VTUAV",
        (_MPR, _MSR),
        "BBresults/{tracker}_{sequence}.txt",
        caveat="VTUAV is scored by RGBT234's rule on its labelled frames, not by its own toolkit.",
    ),
}


def rule_named(dataset: str) -> Rule:
    layout_named(dataset)
    return RULES[dataset.lower()]
