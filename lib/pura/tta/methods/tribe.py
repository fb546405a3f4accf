"""TRIBE (Su, Xu and Jia, AAAI 2024): teacher, student and anchor, each with its own Balanced BatchNorm statistics."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn import functional

from pura.tta.methods.balanced_bn import BalancedBN
from pura.tta.parts.options import Fraction, NonNegative, by_classes
from pura.tta.parts.self_training import SelfTraining
from pura.tta.parts.whole_module import Call, entropy


@dataclass(eq=False, repr=False)
class Tribe(BalancedBN, SelfTraining):
    entropy_share: Fraction | None = None
    anchor_weight: NonNegative = 0.5

    def step(self, call: Call) -> Any:
        with torch.no_grad():
            output = self.run_as("teacher", call, weights=self.weights)
        membership = self.membership(output)
        teacher = self.scores(self.run_as("teacher", call, membership, self.weights))
        student = self.scores(self.run_as("student", self.perturbed(call, output), membership, self.weights))
        losses = functional.cross_entropy(student, teacher.argmax(1), reduction="none")
        if self.anchor_weight:
            with torch.no_grad():
                anchor = self.scores(self.run_as("anchor", call, membership))
            losses = losses + self.anchor_weight * (teacher - anchor).square().mean(1)
        classes = teacher.shape[1]
        gate = by_classes(self.entropy_share, classes, (0.05, 0.2, 0.4)) * math.log(classes)
        confident = entropy(teacher.detach()) < gate
        # With no confident sample the gradient is zero, and Adam moves on its momentum as in the authors' code.
        self.optimizer_step(losses[confident].sum() / confident.sum().clamp_min(1), classes)
        return output
