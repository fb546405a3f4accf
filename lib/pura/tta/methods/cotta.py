"""CoTTA (Wang et al., CVPR 2022): a student, its moving average as teacher, and random restoring of weights."""

from dataclasses import dataclass
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from pura.tta.norms import normalize_by_batch
from pura.tta.parts.call import Call
from pura.tta.parts.nested import map_tensors
from pura.tta.parts.options import Fraction, by_classes
from pura.tta.parts.self_training import SelfTraining


@dataclass(eq=False, repr=False)
class Cotta(SelfTraining):
    """Trains all weights against the teacher's output, which is averaged over augmentations when unsure."""

    confidence: Fraction | None = None
    draws: Annotated[int, Field(ge=1, le=1000)] = 32
    teacher_decay: Fraction = 0.999
    restore: Fraction | None = None

    def trainable(self) -> dict[str, Tensor]:
        return dict(self.module.named_parameters()) | super().trainable()

    def start(self) -> None:
        super().start()
        self.teacher = self.copy_of_source("teacher")

    def step(self, call: Call) -> Any:
        with torch.no_grad():
            source_output = self.run(call, self.source)
            source = self.scores(source_output)
            classes = source.shape[1]
            if source.softmax(1).amax(1).mean() < by_classes(self.confidence, classes, (0.92, 0.72, 0.1)):
                views = [self.run(self.perturbed(call, source_output), self.teacher) for _ in range(self.draws)]
                output = map_tensors(_mean, *views)  # a tracker's size and offset maps too
            else:
                output = self.run(call, self.teacher)
        student = self.scores(self.run(call, self.weights))
        if self.optimizer_step(self.loss(student, self.scores(output)), classes):
            self.ema_update(self.teacher, self.teacher_decay)
            self._restore(self.to_restore(classes))
        return output

    def normalize(self, index: int, x: Tensor) -> Tensor:
        return normalize_by_batch(self.norms[index], x)

    def loss(self, student: Tensor, teacher: Tensor) -> Tensor:
        return functional.cross_entropy(student, teacher.softmax(1))

    def to_restore(self, classes: int) -> list[Tensor]:
        """A mask for each weight."""
        probability = by_classes(self.restore, classes, (0.01, 0.01, 0.001))
        return [torch.rand(value.shape, generator=self.generator) < probability for value in self.weights.values()]

    @torch.no_grad()
    def _restore(self, masks: list[Tensor]) -> None:
        for (name, value), mask in zip(self.weights.items(), masks, strict=True):
            value.copy_(torch.where(mask.to(self.device), self.source[name], value))


def _mean(*same: Tensor) -> Tensor:
    return torch.stack(same).mean(0) if same[0].is_floating_point() else same[0]
