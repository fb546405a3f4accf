"""PETAL (Brahma and Rai, CVPR 2023): CoTTA with a prior on the weights, restoring those that matter least."""

import copy
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import torch
from pydantic import SkipValidation
from torch import Tensor, nn
from torch.nn import functional

from pura.errors import PuraError
from pura.tta.methods.cotta import Cotta
from pura.tta.parts.options import Fraction, NonNegative

_DAMPING = 1e-6


@dataclass(eq=False, repr=False)
class Petal(Cotta):
    restore: Fraction = 0.03
    posterior: SkipValidation[Mapping[str, Tensor] | None] = None
    prior_weight: NonNegative = 1e-9

    for_trackers = False
    knows_source = True

    def starting_weights(self) -> dict[str, Tensor]:
        if self.posterior is None:
            raise PuraError("petal needs the weights' posterior; pass posterior=pura.weight_posterior(model, epoch)")
        own, self.variances, means = self.trainable(), {}, {}
        for name, value in own.items():
            if name not in self.posterior or self.posterior[name].shape != (2, *value.shape):
                raise PuraError("this posterior is another model's; compute it again with weight_posterior")
            means[name], self.variances[name] = self.posterior[name].to(self.device, self.dtype)
        return means

    def loss(self, student: Tensor, teacher: Tensor) -> Tensor:
        distance = sum(
            ((value - self.source[name]).square() / (self.variances[name] + _DAMPING)).sum()
            for name, value in self.weights.items()
        )
        return super().loss(student, teacher) + self.prior_weight * distance / 2

    def gradients(self, loss: Tensor) -> tuple[Tensor | None, ...]:
        gradients = super().gradients(loss)
        self._fisher = [gradient.square() for gradient in gradients if gradient is not None]  # the prior reaches all
        return gradients

    def to_restore(self, classes: int) -> list[Tensor]:
        # torch.quantile refuses more than 16 million values, and WRN-28-10 has 36.
        values = torch.cat([fisher.flatten() for fisher in self._fisher])
        threshold = values.kthvalue(math.ceil(self.restore * (len(values) - 1)) + 1).values
        return [fisher < threshold for fisher in self._fisher]


def weight_posterior(
    module: nn.Module, epoch: Callable[[], Iterable[tuple[Tensor, Tensor]]], epochs: int = 5, lr: float = 8e-4
) -> dict[str, Tensor]:
    """For `petal`: each weight's mean and variance, stacked, over the ends of a few more epochs of SGD on a copy.

    `epoch()` gives shuffled batches of source images with their labels.
    """
    with torch.inference_mode(False), torch.enable_grad():
        trained = copy.deepcopy(module).train().requires_grad_()
        optimizer = torch.optim.SGD(trained.parameters(), lr, momentum=0.9, weight_decay=5e-4)
        ends = []
        for _ in range(epochs):
            for images, labels in epoch():
                optimizer.zero_grad()
                functional.cross_entropy(trained(images), labels).backward()
                optimizer.step()
            ends.append({name: value.detach().clone() for name, value in trained.named_parameters()})
    spreads = {name: torch.var_mean(torch.stack([end[name] for end in ends]), 0, correction=0) for name in ends[0]}
    return {name: torch.stack([mean, variance]) for name, (variance, mean) in spreads.items()}
