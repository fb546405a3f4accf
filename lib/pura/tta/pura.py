"""PURA (Shao, Hu, Fan and Liu, CVPR 2025): fast update, recovery by decomposition, and momentum scaling.

A layer's state θ = [mean; variance] is one row of a zero-padded table. Each layer only does the fast update that
its output needs; `_settle` then does the rest for all layers at once. Nothing branches on a tensor's value, so the
host never waits for the device, and the step can be captured or exported.
"""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from pura.tta.adapter import Adapter
from pura.tta.decomposition import Decomposition
from pura.tta.layers import moments, normalize_with, source_statistics, values_per_channel
from pura.tta.options import bounds, number, one_of, whole


@dataclass(eq=False, repr=False)
class Pura(Adapter):
    momentum: float = number(0.1, high=1)
    interval: int = whole(3, low=2, high=1000)
    lr_mean: float = number(1e-4)
    lr_var: float = number(5e-5)
    threshold: float = number(0.6)
    spread_decay: float = number(0.95, high=1)
    scale_range: tuple[float, float] = bounds((0.9, 1.1))
    momentum_range: tuple[float, float] | None = bounds(None, high=1)
    recovery: bool = one_of(True, False)
    scaling: bool = one_of(True, False)

    adapts_layers = True

    def start(self) -> None:
        self.widths = [len(layer.running_mean) for layer in self.norms]
        self._lay_out_table()
        self.source = self._table([source_statistics(layer, self.dtype) * 2 for layer in self.norms])[:, :1].clone()
        per_layer = self.source.new_zeros(len(self.norms), 1, 1)
        self.bind(
            {
                "theta": self.source.clone(),
                "anchor": self.source.clone(),
                "rows": torch.zeros_like(self.source).repeat(1, self.interval, 1),
                "momentum": per_layer + self.momentum,
                "spread": per_layer - 1,  # negative until the first recovery
                "updates": per_layer.long(),
            }
        )

    def bind(self, state: dict[str, Tensor]) -> None:
        super().bind(state)
        self._pending: dict[int, tuple[Tensor, ...]] = {}
        self._views = [
            (*self._halves(state["theta"], index), state["momentum"][index, 0]) for index in range(len(self.norms))
        ]

    def statistics(self, index: int = 0) -> tuple[Tensor, Tensor, Tensor]:
        """One layer's adapted mean, variance and momentum."""
        self._settle()
        mean, variance, momentum = self._views[index]
        return mean.clone(), variance.clone(), momentum[0].clone()

    def trace(self) -> dict[str, float]:
        """Over all layers: θ's relative distance from the checkpoint's, the momentum, and the recoveries."""
        self._settle()
        drift = (self.state["theta"] - self.source).norm(dim=2) / self.source.norm(dim=2)
        recoveries = self.updates // self.interval if self.recovery else 0
        return {
            "drift": float(drift.mean()),
            "momentum": float(self.state["momentum"].mean()),
            "recoveries": recoveries,
        }

    def state_dict(self) -> dict[str, Any]:
        self._settle()
        return super().state_dict()

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self._pending = {}
        super().load_state_dict(saved)

    def normalize(self, index: int, x: Tensor) -> Tensor:
        if index in self._pending:
            self._settle()
        mean, variance, momentum = self._views[index]
        count = values_per_channel(x)
        if count < 2:
            return self.apply_statistics(index, x, mean.clone(), variance.clone())
        seen_mean, seen_variance = moments(x)
        mean = torch.lerp(mean, seen_mean, momentum)
        variance = torch.lerp(variance, seen_variance, momentum).addcmul_(
            momentum, seen_variance, value=1 / (count - 1)
        )
        self._pending[index] = seen_mean, seen_variance, mean, variance
        if len(self._pending) == len(self.norms):
            self._settle()
        return self.apply_statistics(index, x, mean, variance)

    def apply_statistics(self, index: int, x: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
        return normalize_with(self.norms[index], x, mean, variance)

    def _settle(self) -> None:
        """Keep the pending fast updates, and recover the layers that are due."""
        if not self._pending:
            return
        pending, self._pending, state = self._pending, {}, self.state
        with torch.autocast(self.device.type, enabled=False):
            # A layer that did not run looks like one that saw NaN: neither changes.
            table = self._table([pending.get(index, absent) for index, absent in enumerate(self._absent)])
            row, updated = table.split(1, 1)
            usable = self._finite(table)
            filled = (state["updates"] % self._interval == self._slots) & usable
            _replace(state["theta"], usable, updated)
            _replace(state["rows"], filled, row)
            state["updates"].add_(usable)
            if self.recovery:
                self._recover(due=filled[:, -1:])

    def _recover(self, due: Tensor) -> None:
        theta, anchor = self.state["theta"], self.state["anchor"]
        directions = self._decompose(self.state["rows"])
        lengths = torch.linalg.vector_norm(directions, dim=2, keepdim=True)
        eigenvalues = lengths * lengths / self._degrees
        way_back = anchor - theta
        weights = eigenvalues / (torch.linalg.vector_norm(eigenvalues, dim=1, keepdim=True) * (lengths + self._tiny))
        weights = torch.where(directions @ way_back.mT > self._zero, weights, -weights)
        weights = weights * torch.linalg.vector_norm(way_back, dim=2, keepdim=True)
        recovered = torch.addcmul(theta, weights.mT @ directions, self._rates).maximum(self._floor)
        # Identical frames give 0/0 and huge ones overflow. Neither has a direction to offer.
        _replace(theta, due & self._finite(recovered), recovered)
        _replace(anchor, due, theta)
        if self.scaling:
            self._scale_momentum(eigenvalues.sum(1, keepdim=True) / self._interval, due)

    def _scale_momentum(self, spread: Tensor, due: Tensor) -> None:
        average, momentum = self.state["spread"], self.state["momentum"]
        due, known = due & (spread < self._infinity), average >= self._zero
        ratio = (self._allowance - (average - spread).abs()).clamp(*self.scale_range)
        low, high = self.momentum_range or (self.momentum, min(1.1 * self.momentum, 1.0))
        _replace(momentum, due & known, (ratio * momentum).clamp(low, high))
        _replace(average, due, torch.where(known, torch.lerp(spread, average, self.spread_decay), spread))

    def _finite(self, table: Tensor) -> Tensor:
        return table.sum((1, 2), keepdim=True).abs() < self._infinity

    def _lay_out_table(self) -> None:
        widths, widest = torch.tensor(self.widths), max(self.widths)
        columns, starts = torch.arange(widest), 1 + 4 * (widths.cumsum(0) - widths)
        places = starts[:, None, None] + widths[:, None, None] * torch.arange(4)[:, None] + columns
        self._places = (places * (columns < widths[:, None, None])).flatten().to(self.device)
        self._zero = zero = torch.zeros(1, dtype=self.dtype, device=self.device)
        self._absent = [(zero.new_full((width,), math.nan),) * 4 for width in self.widths]
        self._slots = torch.arange(self.interval, device=self.device)[:, None]
        self._degrees = (2 * widths - 1).to(zero)[:, None, None]
        self._rates = zero.new_tensor([self.lr_mean, self.lr_var]).repeat_interleave(widest)
        self._floor = zero.new_tensor([-math.inf, 0]).repeat_interleave(widest)
        # An operation with a Python number takes twice as long as one on these small tensors alone.
        self._tiny, self._infinity, self._allowance = zero.new_tensor([1e-6, math.inf, 1 + self.threshold])
        self._interval = self._slots.new_tensor(self.interval)
        self._decompose = Decomposition(self.interval, zero)

    def _table(self, vectors: list[tuple[Tensor, ...]]) -> Tensor:
        """Two [mean; variance] pairs of each layer as layers × 2 × 2·widest, padded with zeros."""
        joined = torch.cat([self._zero, *(vector for four in vectors for vector in four)])
        return joined.index_select(0, self._places).view(len(vectors), 2, -1)

    def _halves(self, table: Tensor, index: int) -> tuple[Tensor, Tensor]:
        halves = table[index].view(2, -1)[:, : self.widths[index]]
        return halves[0], halves[1]


def _replace(target: Tensor, chosen: Tensor, values: Tensor) -> None:
    torch.where(chosen, values, target, out=target)
