"""RoTTA's Robust BatchNorm on its own: predict with slowly moving statistics, then move them."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from pura.tta.parts.call import Call
from pura.tta.parts.options import Fraction
from pura.tta.parts.running_statistics import RunningStatistics


@dataclass(eq=False, repr=False)
class RobustBN(RunningStatistics):
    """Predicts with running statistics, and then moves them by `momentum`."""

    momentum: Fraction = 0.05

    @torch.no_grad()
    def step(self, call: Call) -> Any:
        output = self.run(call)
        with self.acting_as("teacher", updating=True):
            self.run(call)
        self.state["updates"].add_(1)
        return output

    def normalize(self, index: int, x: Tensor) -> Tensor:
        return self.normalize_robustly(index, x, self.momentum)
