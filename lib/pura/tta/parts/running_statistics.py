"""The base of methods in which each network (teacher, student, anchor) keeps statistics of its own."""

import contextlib
from collections.abc import Iterator

import torch
from torch import Tensor

from pura.tta.norms import all_finite, normalize_with, source_statistics
from pura.tta.parts.sample_moments import batch_moments, sample_moments
from pura.tta.parts.whole_module import WholeModule


class RunningStatistics(WholeModule):
    """An adapter with a set of running statistics for each of its networks."""

    def start(self) -> None:
        super().start()
        self.network, self.updating = "teacher", False

    @contextlib.contextmanager
    def acting_as(self, network: str, updating: bool = False) -> Iterator[None]:
        self.network, self.updating = network, updating
        try:
            yield
        finally:
            self.updating = False

    def statistics_key(self, index: int) -> str:
        return f"{self.network}_statistics.{index}"

    def running(self, index: int) -> Tensor:
        """The current network's mean and variance in one layer."""
        kept = self.state.get(self.statistics_key(index))
        return torch.stack(source_statistics(self.norms[index], self.dtype)) if kept is None else kept

    def move_running(self, index: int, mean: Tensor, variance: Tensor, momentum: float) -> Tensor:
        before = self.running(index)
        after = torch.lerp(before, torch.stack([mean, variance]), momentum)
        self.state[self.statistics_key(index)] = torch.where(all_finite(after), after.detach(), before)
        return after

    def normalize_robustly(self, index: int, x: Tensor, momentum: float) -> Tensor:
        """RoTTA's Robust BatchNorm: the running statistics, after this batch has moved them."""
        if self.updating:
            statistics = self.move_running(index, *batch_moments(*sample_moments(x)), momentum)
        else:
            statistics = self.running(index)
        return normalize_with(self.norms[index], x, *statistics)
