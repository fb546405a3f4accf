"""An adapter's state for several targets: a row for each slot, so that no track depends on another."""

import contextlib
from collections.abc import Iterator

import torch
from torch import Tensor

from pura.tta.adapter import Adapter


class SlotStates:
    """The states of a method that `takes_slots`. Between calls, the adapter shows the state of slot 0."""

    def __init__(self, adapter: Adapter, slots: int) -> None:
        adapter.reset()
        self.adapter = adapter
        self.fresh = dict(adapter.state)
        with torch.inference_mode(False):
            self.rows = {name: torch.stack([value] * slots) for name, value in self.fresh.items()}
            self.first = {name: rows[0] for name, rows in self.rows.items()}
        adapter.bind(self.first)

    def reset(self, slot: int) -> None:
        for name, rows in self.rows.items():
            rows[slot] = self.fresh[name]

    def updates(self, slot: int) -> Tensor:
        return self.rows["updates"][slot]

    def signals(self, slot: int) -> dict[str, float]:
        self.adapter.bind({name: rows[slot] for name, rows in self.rows.items()})
        try:
            return self.adapter.signals()
        finally:
            self.adapter.bind(self.first)

    @contextlib.contextmanager
    def using(self, slots: Tensor, adapts: Tensor) -> Iterator[None]:
        """Sample i of a batch belongs to `slots[i]`, which keeps what it learns if `adapts[i]`."""
        state = {name: rows.index_select(0, slots) for name, rows in self.rows.items()}
        self.adapter.bind(state)
        try:
            yield
            self.adapter.settle()
            for name, rows in self.rows.items():
                kept = adapts.view(-1, *[1] * (rows.ndim - 1))
                rows.index_copy_(0, slots, torch.where(kept, state[name], rows.index_select(0, slots)))
        finally:
            self.adapter.bind(self.first)


class OneState:
    """The state of a single target, which works with any method."""

    def __init__(self, adapter: Adapter) -> None:
        self.adapter = adapter

    def reset(self, slot: int) -> None:
        self.adapter.reset()

    def updates(self, slot: int) -> Tensor:
        return self.adapter.state["updates"]

    def signals(self, slot: int) -> dict[str, float]:
        return self.adapter.signals()

    @contextlib.contextmanager
    def using(self, slots: Tensor, adapts: Tensor) -> Iterator[None]:
        saved = None if adapts[0] else self.adapter.state_dict()
        yield
        if saved:
            self.adapter.load_state_dict(saved)
