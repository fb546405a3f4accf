"""What makes PURA cheap: each layer's θ is one row of a zero-padded table, so one operation serves all layers.

A layer only does the fast update that its output needs, and `settle` keeps the results of all at once. Nothing
branches on a tensor's value, so there is no device synchronisation, and the step can be captured or exported.
"""

import math
from typing import Any

import torch
from torch import Tensor

from pura.tta.adapter import Adapter
from pura.tta.norms import moments, moments_of_each, normalize_with, source_statistics, values_per_channel
from pura.tta.parts.decomposition import Decomposition


class StatisticsTable(Adapter):
    """The bookkeeping of PURA. A subclass gives `fast_update` and `every_interval`."""

    momentum: float
    interval: int
    lr_mean: float
    lr_var: float
    recovery: bool

    def fast_update(self, theta: Tensor, row: Tensor, m: Tensor, n: int) -> Tensor:
        raise NotImplementedError

    def every_interval(self, due: Tensor) -> None:
        raise NotImplementedError

    def prepare(self) -> None:
        self.widths = [len(layer.running_mean) for layer in self.norms]
        self._lay_out_table()
        sources = [torch.stack(source_statistics(layer, self.dtype)) for layer in self.norms]
        self.source = self._table([(source, source) for source in sources])[:, :1].clone()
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
        self._pending: dict[int, tuple[Tensor, Tensor]] = {}
        self._views: list[tuple[Tensor, Tensor]] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_views": None}  # unpickled, they would no longer be views of the state

    @classmethod
    def has_static_step(cls, options: dict[str, Any]) -> bool:
        """Other intervals need `eigh`, which synchronises."""
        needs_eigh = int(options.get("interval", cls.interval)) != 3 and options.get("recovery", True)
        return super().has_static_step(options) and not needs_eigh

    def statistics(self, index: int = 0) -> tuple[Tensor, Tensor, Tensor]:
        """One layer's adapted mean, variance and momentum."""
        self.settle()
        theta, momentum = self._view(index)
        return theta[0].clone(), theta[1].clone(), momentum[0, 0].clone()

    def trace(self) -> dict[str, float]:
        """Over all layers: θ's relative distance from the checkpoint's, the momentum, and the recoveries."""
        self.settle()
        drift = (self.state["theta"] - self.source).norm(dim=2) / self.source.norm(dim=2)
        recoveries = self.updates // self.interval if self.recovery else 0
        momentum = float(self.state["momentum"].mean())
        return {"drift": float(drift.mean()), "momentum": momentum, "recoveries": recoveries}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self._pending = {}
        super().load_state_dict(saved)

    def normalize(self, index: int, x: Tensor) -> Tensor:
        if index in self._pending:
            self.settle()
        theta, momentum = self._view(index)
        count = values_per_channel(x[:1] if self.has_rows else x)
        if count < 2:
            return self.normalize_by(index, x, theta.clone())
        row = torch.stack(moments_of_each(x) if self.has_rows else moments(x), -2)
        theta = self.fast_update(theta, row, momentum, count)
        self._pending[index] = row, theta
        if len(self._pending) == len(self.norms):
            self.settle()
        return self.normalize_by(index, x, theta)

    def normalize_by(self, index: int, x: Tensor, theta: Tensor) -> Tensor:
        return normalize_with(self.norms[index], x, *theta.unbind(-2))

    def assign(self, name: str, values: Tensor, where: Tensor) -> None:
        torch.where(where, values, self.state[name], out=self.state[name])

    def is_finite(self, table: Tensor) -> Tensor:
        return table.sum((-2, -1), keepdim=True).abs() < math.inf

    def of_layer(self, table: Tensor, index: int) -> Tensor:
        """A layer's 2 × C values, without the padding."""
        return table[..., index, 0, :].unflatten(-1, (2, -1))[..., : self.widths[index]]

    def _view(self, index: int) -> tuple[Tensor, Tensor]:
        if self._views is None:
            theta, momentum = self.state["theta"], self.state["momentum"]
            with torch.inference_mode(False):
                self._views = [(self.of_layer(theta, at), momentum.select(-3, at)) for at in range(len(self.norms))]
        return self._views[index]

    def _may_be_due(self) -> bool:
        """On a CPU the counts lie in the host's memory. Elsewhere, and in a trace, the step is the same each time."""
        if self.device.type != "cpu" or torch.compiler.is_compiling() or torch.jit.is_tracing():
            return True
        return not (self.state["updates"].numpy() % self.interval).all()

    def settle(self) -> None:
        """Keep the pending fast updates, and recover the layers that are due."""
        self.follow_source()
        if not self._pending:
            return
        pending = self._pending
        self._pending = {}
        with torch.autocast(self.device.type, enabled=False):
            # A layer that did not run looks like one that saw NaN: neither changes.
            table = self._table([pending.get(index, absent) for index, absent in enumerate(self._absent)])
            row, updated = table.split(1, -2)
            usable = self.is_finite(table)
            filled = (self.state["updates"] % self.interval == self._turns) & usable
            self.assign("theta", updated, usable)
            self.assign("rows", row, filled)
            self.state["updates"].add_(usable)
            if self.recovery and self._may_be_due():
                self.every_interval(due=filled[..., -1:, :])

    def _lay_out_table(self) -> None:
        widths = torch.tensor(self.widths)
        widest = max(self.widths)
        columns = torch.arange(widest)
        starts = 1 + 2 * (widths.cumsum(0) - widths)
        places = (starts[:, None, None] + widths[:, None, None] * torch.arange(2)[:, None] + columns)[:, :, None]
        places = places * (columns < widths[:, None, None, None]) + (1 + 2 * widths.sum()) * torch.arange(2)[:, None]
        self._places = places.flatten().to(self.device)
        self._zero = zero = torch.zeros(2, 1, dtype=self.dtype, device=self.device)
        self._absent = [(zero.new_full((2, width), math.nan),) * 2 for width in self.widths]
        self._turns = torch.arange(self.interval, device=self.device)[:, None]
        self.is_variance = zero.new_tensor([[0], [1]])
        self.degrees_of_freedom = (2 * widths - 1).to(zero)[:, None, None]
        self.learning_rates = zero.new_tensor([self.lr_mean, self.lr_var]).repeat_interleave(widest)
        self.floor = zero.new_tensor([-math.inf, 0]).repeat_interleave(widest)
        self.principal_directions = Decomposition(self.interval, zero)

    def _table(self, pairs: list[tuple[Tensor, Tensor]]) -> Tensor:
        """Two 2 × C values of each layer as layers × 2 × 2·widest, padded with zeros."""
        parts = [self._zero, *(values for pair in pairs for values in pair)]
        if slots := max((part.shape[:-2] for part in parts), key=len):
            parts = [part.expand(*slots, -1, -1) for part in parts]
        return torch.cat(parts, -1).flatten(-2).index_select(-1, self._places).unflatten(-1, (len(pairs), 2, -1))
