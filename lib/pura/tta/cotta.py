"""CoTTA (Wang et al., CVPR 2022): a student, its moving average as teacher, and random restoring of weights."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils._pytree import tree_flatten, tree_unflatten

from pura.tta.options import by_classes, number, whole
from pura.tta.self_training import SelfTraining
from pura.tta.whole_module import Call


@dataclass(eq=False, repr=False)
class Cotta(SelfTraining):
    confidence: float | None = number(None, high=1)
    draws: int = whole(32, low=1, high=1000)
    teacher_decay: float = number(0.999, high=1)
    restore: float | None = number(None, high=1)

    def trainable(self) -> dict[str, Tensor]:
        return dict(self.module.named_parameters()) | super().trainable()

    def start(self) -> None:
        super().start()
        self.teacher = self.copy_of_source("teacher")

    def step(self, call: Call) -> Any:
        with torch.no_grad():
            source_output = self.run(call)
            source = self.scores(source_output)
            classes = source.shape[1]
            if source.softmax(1).amax(1).mean() < by_classes(self.confidence, classes, (0.92, 0.72, 0.1)):
                output = _mean([self.run(self.perturbed(call, source_output), self.teacher) for _ in range(self.draws)])
            else:
                output = self.run(call, self.teacher)
        student = self.scores(self.run(call, self.weights))
        if self.descend(functional.cross_entropy(student, self.scores(output).softmax(1)), classes):
            self.trail(self.teacher, self.teacher_decay)
            self._restore_some(by_classes(self.restore, classes, (0.01, 0.01, 0.001)))
        return output

    @torch.no_grad()
    def _restore_some(self, probability: float) -> None:
        for name, value in self.weights.items():
            chosen = torch.rand(value.shape, generator=self.generator).to(self.device) < probability
            value.copy_(torch.where(chosen, self.source[name], value))


def _mean(outputs: list[Any]) -> Any:
    """Entry by entry, so that a tracker's size and offset maps are averaged with its scores."""
    flattened = [tree_flatten(output) for output in outputs]
    means = [
        torch.stack(same).mean(0) if isinstance(same[0], Tensor) and same[0].is_floating_point() else same[0]
        for same in zip(*(leaves for leaves, _ in flattened), strict=True)
    ]
    return tree_unflatten(means, flattened[0][1])
