"""Balanced BatchNorm (Su, Xu and Jia, AAAI 2024): statistics kept for each class, and pooled with equal weights."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor

from pura.errors import PuraError
from pura.tta.norms import affine, all_finite, epsilon, normalize_with, source_statistics
from pura.tta.parts.call import Call
from pura.tta.parts.class_statistics import Membership, UpdateAndNormalize, pooled
from pura.tta.parts.options import Fraction, NonNegative, by_classes
from pura.tta.parts.running_statistics import RunningStatistics


@dataclass(eq=False, repr=False)
class BalancedBN(RunningStatistics):
    """Updates each predicted class's statistics at the rate `eta`, and normalises with their mean."""

    eta: NonNegative | None = None
    gamma: Fraction | None = None
    labels: Callable[[Any], Tensor] | None = None
    label_classes: Annotated[int, Field(ge=2)] = 2

    def start(self) -> None:
        super().start()
        self._membership: Membership | None = None

    def step(self, call: Call) -> Any:
        with torch.no_grad():
            output = self.run_as("teacher", call)
            self.run_as("teacher", call, self.membership(output))
        self.state["updates"].add_(1)
        return output

    def membership(self, output: Any) -> Membership:
        scores = self.scores(output)
        labels, classes = (
            (self.labels(output), self.label_classes) if self.labels else (scores.argmax(1), scores.shape[1])
        )
        if classes < 2:
            raise PuraError("Balanced BatchNorm needs logits of at least 2 classes; check logits=, or pass labels=")
        return Membership(labels, classes, max(0.0005 * classes, 0.01) if self.eta is None else self.eta, self.dtype)

    def run_as(
        self, network: str, call: Call, membership: Membership | None = None, weights: dict[str, Tensor] | None = None
    ) -> Any:
        """Runs the module with the statistics of `network`, which are updated if there are labels."""
        self._membership = membership
        with self.acting_as(network, updating=membership is not None):
            return self.run(call, weights)

    def normalize(self, index: int, x: Tensor) -> Tensor:
        layer = self.norms[index]
        membership = self._membership
        key = self.statistics_key(index)
        statistics = self.state.get(key)
        if self.updating and membership and membership.fits(x):
            classes = len(membership.rate)
            if statistics is None:
                statistics = torch.stack(source_statistics(layer, self.dtype))[:, None].repeat(1, classes, 1)
            with torch.autocast(self.device.type, enabled=False):
                gamma = by_classes(self.gamma, classes, (0, 0.1, 0.5))
                output, updated = UpdateAndNormalize.apply(
                    x, *affine(layer, x.dtype), statistics, membership, gamma, epsilon(layer)
                )
            self.state[key] = torch.where(all_finite(updated), updated, statistics)
            return output
        return normalize_with(
            layer, x, *(source_statistics(layer, x.dtype) if statistics is None else pooled(statistics))
        )
