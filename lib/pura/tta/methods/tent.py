"""Tent (Wang et al., ICLR 2021): test-batch statistics, and a step on the scales and shifts against entropy."""

import math
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from pura.errors import PuraError
from pura.tta.norms import normalize_by_batch, normalize_with, source_statistics
from pura.tta.parts.call import Call
from pura.tta.parts.learner import Learner
from pura.tta.parts.whole_module import entropy


@dataclass(eq=False, repr=False)
class Tent(Learner):
    """Normalises by the batch, and takes one step on each call to lower the output's entropy."""

    # PURA's authors take a score map after its sigmoid, add its column sums' entropy, and train the fusion layer too.
    as_in_pura: bool = field(default=False, kw_only=True)

    def step(self, call: Call) -> Any:
        output = self.run(call, self.weights)
        logits = self.scores(output)
        loss = self.loss(logits.sigmoid() if self.as_in_pura else logits)
        if loss is not None:
            self.optimizer_step(loss, logits.shape[1])
        return output

    def loss(self, logits: Tensor) -> Tensor | None:
        if not self.as_in_pura:
            return entropy(logits).mean()
        side = math.isqrt(logits.shape[1])
        if side**2 != logits.shape[1]:
            raise PuraError("as_in_pura needs a square score map; leave it out")
        return (entropy(logits) + entropy(logits.unflatten(1, (side, side)).sum(1))).mean()

    def normalize(self, index: int, x: Tensor) -> Tensor:
        if self.as_in_pura and self.norms[index] is self.named_layers.get("fusion"):
            return normalize_with(self.norms[index], x, *source_statistics(self.norms[index], x.dtype))
        return normalize_by_batch(self.norms[index], x)
