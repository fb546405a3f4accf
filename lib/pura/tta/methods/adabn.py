"""AdaBN, online: the statistics of all inputs so far."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from pura.tta.adapter import Adapter
from pura.tta.norms import moments, moments_of_each, normalize_with, source_statistics, values_per_channel


@dataclass(eq=False, repr=False)
class AdaBN(Adapter):
    """Normalises with the pooled statistics of all inputs since the last reset."""

    as_in_pura: bool = False  # frames weigh alike, and the checkpoint's variance counts as one

    takes_slots = True

    def start(self) -> None:
        for index, layer in enumerate(self.norms):
            self.state[f"statistics.{index}"] = torch.stack(source_statistics(layer, self.dtype))
            self.state[f"count.{index}"] = torch.zeros_like(self.state["updates"])

    def normalize(self, index: int, x: Tensor) -> Tensor:
        statistics = self.state[f"statistics.{index}"]
        count = self.state[f"count.{index}"]
        new = values_per_channel(x[:1] if self.has_rows else x)
        if new > 1:
            mean, variance = moments_of_each(x) if self.has_rows else moments(x)
            new = 1 if self.as_in_pura else new
            old_mean, old_variance = statistics.unbind(-2)
            weight = new / (count[..., None] + new).to(self.dtype)
            gap = mean - old_mean
            share = weight / (1 + weight) if self.as_in_pura else weight
            pooled = torch.lerp(old_variance, variance, share) + share * (1 - share) * gap**2
            merged = torch.stack([old_mean + weight * gap, pooled], -2)
            usable = merged.sum((-2, -1)).abs() < math.inf
            statistics.copy_(torch.where(usable[..., None, None], merged, statistics))
            count.add_(usable * new)
            if index == 0:
                self.state["updates"].add_(usable)
        return normalize_with(self.norms[index], x, *statistics.clone().unbind(-2))
