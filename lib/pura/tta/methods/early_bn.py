"""Early BatchNorm: correct a camera's shift in the first layers, as far as the input has left the training data.

The first layer measures the shift. On usual video nothing changes. Beyond that, the early layers move towards the
search region's own statistics, and a template takes those of the search region that it most resembles.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from pura.tta.adapter import Adapter
from pura.tta.norms import moments_of_each, normalize_with, source_statistics
from pura.tta.parts.early_layers import EarlyLayers
from pura.tta.parts.options import Bounds, Fraction
from pura.tta.traits import Traits

_REMEMBERED = 2  # search regions from the start and as many from now: one a modality
_SAMPLED_SIDE = 32
_FAR = 1e6


@dataclass(eq=False, repr=False)
class EarlyBN(Adapter):
    """Moves the early layers' statistics towards the input's, as far as the first layer measures a shift."""

    shift_range: Bounds = (0.8, 1.6)  # from no correction to the full one
    first_weight: Fraction = 0.85
    early_weight: Fraction = 0.3

    declared = Traits(adapts_backbone=True)
    takes_slots = True

    def __post_init__(self) -> None:
        self.early = EarlyLayers()
        super().__post_init__()

    def start(self) -> None:
        self.state["shift"] = torch.zeros((), dtype=self.dtype, device=self.device)
        self._nearest = torch.zeros(0, dtype=torch.int64, device=self.device)
        self._sources = [torch.stack(source_statistics(layer, self.dtype)) for layer in self.norms]
        for index in self.early.found:
            self._forget(index)

    def normalize(self, index: int, x: Tensor) -> Tensor:
        layer = self.norms[index]
        role = self.early.role_of(index, x.shape[2:].numel())
        if role is None:
            return normalize_with(layer, x, layer.running_mean.to(x.dtype), layer.running_var.to(x.dtype))
        if role.is_larger or f"seen.{index}" not in self.state:
            self._forget(index)
        # Where the state has a row for each slot, a slot's samples are its streams.
        own = _own_statistics(x)
        reference = self._sources[index]
        own = own.unflatten(0, (*self.state["shift"].shape, -1))
        if role.is_template:
            own = self._recalled(index, own, role.is_first)
        else:
            self._remember(index, own)
        if role.is_first:
            self._measure(own, reference, role.is_template)
        weight = self._weights[role.is_first]
        if weight.numel() != x.shape[0]:
            weight = weight.mean()
        blended = torch.lerp(reference, own, weight).flatten(0, -3)
        mean, variance = blended[0].unbind() if x.shape[0] == 1 else blended.unbind(1)
        return normalize_with(layer, x, mean, variance)

    def signals(self) -> dict[str, float]:
        return {"shift": float(self.state["shift"])}

    def _measure(self, own: Tensor, source: Tensor, is_template: bool) -> None:
        """How far the mean has moved, in the source's variance, and how much contrast is lost, as a logarithm."""
        mean, variance = own.unbind(-2)
        total = source[1].sum()
        shift = (mean - source[0]).square().sum(-1) / total - (variance.sum(-1) / total + 1e-4).log() / 2
        shift = shift.nan_to_num(0, 0, 0)
        low, high = self.shift_range
        strength = ((shift - low) / max(high - low, 1e-6)).clamp(0, 1)[..., None, None]
        self._weights = strength * self.early_weight, strength * self.first_weight
        if not is_template:
            highest = shift.amax(-1)
            self.state["shift"].copy_(highest.clamp_min(0))
            self.state["updates"].add_(highest > low)

    def _remember(self, index: int, own: Tensor) -> None:
        seen = self.state[f"seen.{index}"]
        first, recent = seen.split(_REMEMBERED, -3)
        latest = torch.cat([recent, own], -3)[..., -_REMEMBERED:, :, :]
        seen.copy_(torch.cat([torch.where(first[..., 1:, :1] >= 0, first, latest), latest], -3))

    def _recalled(self, index: int, own: Tensor, is_first: bool) -> Tensor:
        """For each template, the nearest search region's statistics; its own, before any search region is seen."""
        shape = own.shape
        own = own.flatten(0, -3)
        seen = self.state[f"seen.{index}"].flatten(0, -3)  # of one slot
        if is_first:
            roots = [torch.cat([statistics[:, 0], statistics[:, 1].abs().sqrt()], 1) for statistics in (own, seen)]
            distance = (roots[0][:, None] - roots[1]).square().sum(2).nan_to_num(_FAR).clamp_max(_FAR - 1)
            self._nearest = torch.where(seen[:, 1, 0] >= 0, distance, _FAR).argmin(1)
        if len(self._nearest) != len(own):
            return own.view(shape)
        recalled = seen.index_select(0, self._nearest)
        return torch.where(recalled[:, 1:, :1] >= 0, recalled, own).view(shape)

    def _forget(self, index: int) -> None:
        """A negative variance marks an empty place."""
        shape = 2 * _REMEMBERED, 2, len(self.norms[index].running_mean)
        with torch.inference_mode(False):
            self.state[f"seen.{index}"] = torch.full(shape, -1, dtype=self.dtype, device=self.device)


def _own_statistics(x: Tensor) -> Tensor:
    """Each sample's mean and variance, N × 2 × C, from a grid of its positions that leaves out the padded edge."""
    grid = [slice(1, -1, max(side // _SAMPLED_SIDE, 1)) if side > 4 else slice(None) for side in x.shape[2:]]
    return torch.stack(moments_of_each(x[(slice(None), slice(None), *grid)]), 1)
