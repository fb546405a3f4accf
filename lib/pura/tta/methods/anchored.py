"""Anchored adaptation: PURA's statistics, held close to the checkpoint's."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pura.tta.methods.pura import Pura
from pura.tta.parts.options import Fraction


@dataclass(eq=False, repr=False)
class Anchored(Pura):
    """Normalises with a blend of PURA's statistics and `source_share` of the source's."""

    source_share: Fraction = 0.7

    takes_slots = True

    def normalize_by(self, index: int, x: Tensor, theta: Tensor) -> Tensor:
        return super().normalize_by(index, x, torch.lerp(theta, self.of_layer(self.source, index), self.source_share))
