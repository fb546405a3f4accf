"""Balanced BatchNorm (Su, Xu and Jia, AAAI 2024): statistics kept for each class, and pooled with equal weights."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor

from pura.errors import PuraError
from pura.tta.norms import all_finite, normalize_with, source_statistics
from pura.tta.parts.options import Fraction, NonNegative, by_classes
from pura.tta.parts.sample_moments import sample_moments
from pura.tta.parts.whole_module import Call, WholeModule


class Membership:
    """Which class each sample (labels N) or each cell (labels N × H × W) has, and how far that moves the class."""

    def __init__(self, labels: Tensor, classes: int, eta: float, dtype: torch.dtype) -> None:
        self.shape = labels.shape
        members = (labels.flatten() == torch.arange(classes, device=labels.device)[:, None]).to(dtype)
        counts = members.sum(1, keepdim=True)
        self.average = members / counts.clamp_min(1)
        self.rate = (eta * counts / labels[0].numel()).clamp_max(1)  # a sample's cells weigh one sample together
        self.present = (counts > 0).sum()

    def fits(self, x: Tensor) -> bool:
        return self.shape in (x.shape[:1], (x.shape[0], *x.shape[2:]))

    def class_moments(self, x: Tensor, about: Tensor) -> tuple[Tensor, Tensor]:
        """E_k[F − μ_k] and E_k[(F − μ_k)²] for K × C means μ. The rows of absent classes mean nothing."""
        mean, variance = sample_moments(x if len(self.shape) == 1 else x.movedim(1, -1).flatten(0, -2))
        class_mean = self.average @ mean
        within = (self.average @ (variance + mean.square()) - class_mean.square()).clamp_min(0)
        gap = class_mean - about
        return gap, within + gap.square()


def balanced_update(statistics: Tensor, x: Tensor, membership: Membership, gamma: float) -> Tensor:
    """The class means and variances, 2 × K × C, after the features `x`."""
    mean, variance = statistics
    gap, square = membership.class_moments(x, mean)
    rate = membership.rate
    step = rate * gap
    spread = rate * square - step.square()
    mean = mean + (1 - gamma) * step
    variance = variance + (1 - gamma) * (spread - rate * variance)
    if gamma:
        weight = gamma / membership.present
        mean = mean + weight * step.sum(0)
        variance = variance + weight * (spread.sum(0) - rate.sum() * variance)
    return torch.stack([mean, variance])


def pooled(statistics: Tensor) -> tuple[Tensor, Tensor]:
    """The global mean and variance. The spread between classes is over K − 1, as in the authors' code."""
    mean, variance = statistics.mean(1)
    return mean, variance + (statistics[0] - mean).square().sum(0) / (statistics.shape[1] - 1)


@dataclass(eq=False, repr=False)
class BalancedBN(WholeModule):
    eta: NonNegative | None = None
    gamma: Fraction | None = None
    labels: Callable[[Any], Tensor] | None = None
    label_classes: Annotated[int, Field(ge=2)] = 2

    def start(self) -> None:
        super().start()
        self._network = "teacher"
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
        """With the statistics kept under the name `network`, which are updated if there are labels."""
        self._network, self._membership = network, membership
        try:
            return self.run(call, weights)
        finally:
            self._network, self._membership = "teacher", None

    def normalize(self, index: int, x: Tensor) -> Tensor:
        layer, membership, key = self.norms[index], self._membership, f"{self._network}_statistics.{index}"
        statistics = self.state.get(key)
        if membership is not None and membership.fits(x):
            classes = len(membership.rate)
            if statistics is None:
                statistics = torch.stack(source_statistics(layer, self.dtype))[:, None].repeat(1, classes, 1)
            with torch.autocast(self.device.type, enabled=False):
                updated = balanced_update(statistics, x, membership, by_classes(self.gamma, classes, (0, 0.1, 0.5)))
            mean, variance = pooled(updated)
            self.state[key] = torch.where(all_finite(variance), updated.detach(), statistics)
            return normalize_with(layer, x, mean, variance)
        return normalize_with(
            layer, x, *(source_statistics(layer, x.dtype) if statistics is None else pooled(statistics))
        )
