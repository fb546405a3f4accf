"""TRIBE (Su, Xu and Jia, AAAI 2024): teacher, student and anchor, each with its own Balanced BatchNorm statistics."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn import functional

from pura.errors import PuraError
from pura.tta.methods.balanced_bn import BalancedBN
from pura.tta.methods.robust_bn import RobustBN
from pura.tta.norms import moments, normalize_by_batch, normalize_with, values_per_channel
from pura.tta.parts.call import Call
from pura.tta.parts.options import Fraction, NonNegative, by_classes
from pura.tta.parts.self_training import SelfTraining
from pura.tta.parts.whole_module import entropy

_PLAIN_MOMENTUM = 0.1


@dataclass(eq=False, repr=False)
class Tribe(BalancedBN, SelfTraining):
    """Trains on confident samples against the teacher's labels, and stays near the anchor's logits."""

    entropy_share: Fraction | None = None
    anchor_weight: NonNegative = 0.5
    # The switches of the paper's ablation.
    normalization: Literal["balanced", "robust", "plain"] = field(default="balanced", kw_only=True)
    self_training: bool = field(default=True, kw_only=True)
    teacher_decay: Fraction | None = field(default=None, kw_only=True)

    def start(self) -> None:
        if self.anchor_weight and self.teacher_decay is not None:
            raise PuraError(
                "a moving-average teacher takes the anchor's place; with teacher_decay, set anchor_weight=0"
            )
        super().start()
        self.teacher = self.weights if self.teacher_decay is None else self.copy_of_source("teacher")

    def step(self, call: Call) -> Any:
        with torch.no_grad():
            output = self.run_as("teacher", call, weights=self.teacher)
        membership = self.membership(output)
        with torch.set_grad_enabled(self.anchor_weight > 0):
            teacher = self.scores(self.run_as("teacher", call, membership, self.teacher))
        terms = []
        if self.self_training:
            student = self.scores(self.run_as("student", self.perturbed(call, output), membership, self.weights))
            terms.append(functional.cross_entropy(student, teacher.argmax(1), reduction="none"))
        if self.anchor_weight:
            with torch.no_grad():
                anchor = self.scores(self.run_as("anchor", call, membership))
            terms.append(self.anchor_weight * (teacher - anchor).square().mean(1))
        if terms:
            self._learn(torch.stack(terms).sum(0), teacher.detach())
        return output

    def normalize(self, index: int, x: Tensor) -> Tensor:
        if self.normalization == "balanced":
            return super().normalize(index, x)
        if self.normalization == "robust":
            return self.normalize_robustly(index, x, RobustBN.momentum)
        if not self.updating or (count := values_per_channel(x)) < 2:
            return normalize_with(self.norms[index], x, *self.running(index))
        mean, variance = moments(x)
        self.move_running(index, mean, variance * (count / (count - 1)), _PLAIN_MOMENTUM)
        return normalize_by_batch(self.norms[index], x)

    def _learn(self, losses: Tensor, teacher: Tensor) -> None:
        classes = teacher.shape[1]
        confident = entropy(teacher) < by_classes(self.entropy_share, classes, (0.05, 0.2, 0.4)) * math.log(classes)
        # With no confident sample the gradient is zero, and Adam moves on its momentum as in the authors' code.
        stepped = self.optimizer_step(losses[confident].sum() / confident.sum().clamp_min(1), classes)
        if stepped and self.teacher_decay is not None:
            self.ema_update(self.teacher, self.teacher_decay)


@dataclass(eq=False, repr=False)
class TribeMeanTeacher(Tribe):
    """The paper's ablation, with a moving-average teacher in place of the anchor."""

    anchor_weight: NonNegative = 0
    teacher_decay: Fraction | None = field(default=0.999, kw_only=True)
