"""The base of methods whose student learns from perturbed inputs."""

from dataclasses import dataclass
from typing import Any

from pura.tta.parts.augment import Augment, default_augment
from pura.tta.parts.learner import Learner
from pura.tta.parts.whole_module import Call


@dataclass(eq=False, repr=False)
class SelfTraining(Learner):
    augment: Augment | None = None

    is_random = True

    def perturbed(self, call: Call, output: Any) -> Call:
        augment = self.augment or default_augment(call.input, self.raw_logits(output))
        return call.with_input(augment(call.input, self.generator))
