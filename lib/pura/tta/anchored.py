"""Anchored adaptation: PURA's statistics, held close to the checkpoint's."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pura.tta.options import number
from pura.tta.pura import Pura


@dataclass(eq=False, repr=False)
class Anchored(Pura):
    source_share: float = number(0.7, high=1)

    def start(self) -> None:
        super().start()
        self._sources = [self._halves(self.source, index) for index in range(len(self.norms))]

    def apply_statistics(self, index: int, x: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
        source_mean, source_variance = self._sources[index]
        mean = torch.lerp(mean, source_mean, self.source_share)
        return super().apply_statistics(index, x, mean, torch.lerp(variance, source_variance, self.source_share))
