"""Test-batch normalisation: each call's own statistics."""

from dataclasses import dataclass

from torch import Tensor

from pura.tta.adapter import Adapter
from pura.tta.norms import normalize_by_batch


@dataclass(eq=False, repr=False)
class BatchStatistics(Adapter):
    def normalize(self, index: int, x: Tensor) -> Tensor:
        if index == 0:
            self.state["updates"].add_(1)
        return normalize_by_batch(self.norms[index], x)
