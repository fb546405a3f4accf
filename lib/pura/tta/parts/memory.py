"""The base of methods that keep running statistics, and learn from a memory of past samples."""

from dataclasses import dataclass
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor

from pura.tta.norms import all_finite, source_statistics
from pura.tta.parts.learner import Learner
from pura.tta.parts.whole_module import Call

EMPTY = -1


@dataclass(eq=False, repr=False)
class Remembering(Learner):
    capacity: Annotated[int, Field(ge=2, le=4096)] = 64

    for_trackers = False

    def start(self) -> None:
        super().start()
        self.network, self.updating = "student", False
        self.state["classes"] = torch.full((self.capacity,), EMPTY, device=self.device)

    def run_as(self, network: str, call: Call, weights: dict[str, Tensor], updating: bool = False) -> Any:
        self.network, self.updating = network, updating
        try:
            return self.run(call, weights)
        finally:
            self.updating = False

    def running(self, index: int) -> Tensor:
        """The current network's mean and variance in one layer."""
        kept = self.state.get(f"{self.network}_statistics.{index}")
        return torch.stack(source_statistics(self.norms[index], self.dtype)) if kept is None else kept

    def move_running(self, index: int, mean: Tensor, variance: Tensor, momentum: float) -> Tensor:
        before = self.running(index)
        after = torch.lerp(before, torch.stack([mean, variance]), momentum)
        self.state[f"{self.network}_statistics.{index}"] = torch.where(all_finite(after), after.detach(), before)
        return after

    def offers(self, call: Call, output: Any) -> list[tuple[Tensor, Tensor]]:
        """Each sample with its logits. A broken one would spoil every step for as long as it was remembered."""
        logits = self.scores(output)
        usable = (call.input.flatten(1).to(self.dtype).square().sum(1) + logits.sum(1)).isfinite()
        return list(zip(call.input[usable], logits[usable], strict=True))

    def store(self, slot: int, sample: Tensor, label: int) -> None:
        if "samples" not in self.state or self.state["samples"].shape[1:] != sample.shape:
            self.state["samples"] = sample.new_zeros(self.capacity, *sample.shape)
            self.state["classes"].fill_(EMPTY)
        self.state["samples"][slot], self.state["classes"][slot] = sample, label

    def recalled(self, call: Call) -> Call:
        return call.with_input(self.state["samples"][self.state["classes"] != EMPTY].to(call.input))


def of_largest_classes(stored: list[int]) -> list[int]:
    """The slots that hold a class with the most samples."""
    counts = {label: stored.count(label) for label in set(stored) - {EMPTY}}
    most = max(counts.values())
    return [slot for slot, label in enumerate(stored) if counts.get(label) == most]
