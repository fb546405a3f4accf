"""Test-batch normalisation: each call's own statistics."""

from dataclasses import dataclass

from torch import Tensor

from pura.tta.adapter import Adapter
from pura.tta.norms import moments_of_each, normalize_by_batch, normalize_with


@dataclass(eq=False, repr=False)
class BatchStatistics(Adapter):
    """Normalises each input with its own mean and variance."""

    takes_slots = True

    def normalize(self, index: int, x: Tensor) -> Tensor:
        if index == 0:
            self.state["updates"].add_(1)
        if self.has_rows:
            return normalize_with(self.norms[index], x, *moments_of_each(x))
        return normalize_by_batch(self.norms[index], x)
