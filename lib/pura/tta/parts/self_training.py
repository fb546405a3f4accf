"""The base of methods whose student learns from perturbed inputs."""

from dataclasses import dataclass
from typing import Any

from pura.tta.parts.augment import Augment, default_augment
from pura.tta.parts.call import Call
from pura.tta.parts.learner import Learner
from pura.tta.traits import Traits


@dataclass(eq=False, repr=False)
class SelfTraining(Learner):
    """A learner whose student sees its input through `augment`."""

    augment: Augment | None = None

    declared = Traits(is_static=False, takes_gradients=True, is_random=True)

    def perturbed(self, call: Call, output: Any) -> Call:
        augment = self.augment or default_augment(call.input, self.raw_logits(output))
        return call.with_input(augment(call.input, self.generator))
