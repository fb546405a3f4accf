"""Tent (Wang et al., ICLR 2021): test-batch statistics, and a step on the scales and shifts against entropy."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from pura.tta.parts.learner import Learner
from pura.tta.parts.whole_module import Call, entropy


@dataclass(eq=False, repr=False)
class Tent(Learner):
    def step(self, call: Call) -> Any:
        output = self.run(call, self.weights)
        logits = self.scores(output)
        loss = self.loss(logits)
        if loss is not None:
            self.optimizer_step(loss, logits.shape[1])
        return output

    def loss(self, logits: Tensor) -> Tensor | None:
        return entropy(logits).mean()
