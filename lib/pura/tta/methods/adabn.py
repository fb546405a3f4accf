"""AdaBN, online: the statistics of all inputs so far."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pura.tta.adapter import Adapter
from pura.tta.norms import all_finite, moments, normalize_with, source_statistics, values_per_channel


@dataclass(eq=False, repr=False)
class AdaBN(Adapter):
    as_in_pura: bool = False  # frames weigh alike, and the checkpoint's variance counts as one

    def start(self) -> None:
        for index, layer in enumerate(self.norms):
            self.state[f"statistics.{index}"] = torch.stack(source_statistics(layer, self.dtype))
            self.state[f"count.{index}"] = torch.zeros_like(self.state["updates"])

    def normalize(self, index: int, x: Tensor) -> Tensor:
        statistics, count = self.state[f"statistics.{index}"], self.state[f"count.{index}"]
        new = values_per_channel(x)
        if new > 1:
            mean, variance = moments(x)
            new = 1 if self.as_in_pura else new
            weight, gap = new / (count + new).to(self.dtype), mean - statistics[0]
            share = weight / (1 + weight) if self.as_in_pura else weight
            pooled = torch.lerp(statistics[1], variance, share) + share * (1 - share) * gap**2
            merged = torch.stack([statistics[0] + weight * gap, pooled])
            usable = all_finite(merged)
            statistics.copy_(torch.where(usable, merged, statistics))
            count.add_(usable * new)
            if index == 0:
                self.state["updates"].add_(usable)
        return normalize_with(self.norms[index], x, *statistics.clone())
