"""The base of methods that keep running statistics, and learn from a memory of past samples."""

from dataclasses import dataclass
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor

from pura.tta.parts.call import Call
from pura.tta.parts.learner import Learner
from pura.tta.parts.running_statistics import RunningStatistics

EMPTY = -1


@dataclass(eq=False, repr=False)
class Remembering(RunningStatistics, Learner):
    """A learner with a memory of up to `capacity` samples and their predicted classes."""

    capacity: Annotated[int, Field(ge=2, le=4096)] = 64

    def start(self) -> None:
        super().start()
        self.state["classes"] = torch.full((self.capacity,), EMPTY, device=self.device)

    def run_as(self, network: str, call: Call, weights: dict[str, Tensor], updating: bool = False) -> Any:
        with self.acting_as(network, updating):
            return self.run(call, weights)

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
