"""PETAL (Brahma and Rai, CVPR 2023): CoTTA with a prior on the weights, restoring those that matter least."""

import copy
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

import torch
from pydantic import SkipValidation
from torch import Tensor, nn
from torch.nn import functional

from pura.errors import PuraError
from pura.tta.methods.cotta import Cotta
from pura.tta.parts.options import NonNegative
from pura.tta.traits import Traits

_DAMPING = 1e-6
_CIFAR_SETTINGS = {"restore": 0.03, "prior_weight": 1e-9, "optimizer": "adam"}
IMAGENET_SETTINGS = {"restore": 0.003, "prior_weight": 1e-11, "optimizer": "sgd", "lr": 0.01}


@dataclass(eq=False, repr=False)
class Petal(Cotta):
    """CoTTA that is held near a `posterior` of the weights, which `weight_posterior` computes."""

    optimizer: Literal["adam", "adamw", "sgd"] | None = None  # type: ignore[assignment]
    posterior: SkipValidation[Mapping[str, Tensor] | None] = None
    prior_weight: NonNegative | None = None

    declared = Traits(is_static=False, takes_gradients=True, is_random=True, suits_trackers=False)
    knows_source = True

    def __post_init__(self) -> None:
        """The optimizer is built before any output is seen, so the last linear layer tells the number of classes."""
        widths = [part.out_features for part in self.module.modules() if isinstance(part, nn.Linear)]
        for name, value in (IMAGENET_SETTINGS if widths and widths[-1] > 100 else _CIFAR_SETTINGS).items():
            if getattr(self, name) is None:
                setattr(self, name, value)
        super().__post_init__()

    def starting_weights(self) -> dict[str, Tensor]:
        if self.posterior is None:
            raise PuraError("petal needs the weights' posterior; pass posterior=pura.weight_posterior(model, epoch)")
        own = self.trainable()
        self.variances = {}
        means = {}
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
        return super().loss(student, teacher) + (self.prior_weight or 0) * distance / 2

    def gradients(self, loss: Tensor) -> tuple[Tensor | None, ...]:
        gradients = super().gradients(loss)
        self._fisher = [gradient.square() for gradient in gradients if gradient is not None]  # the prior reaches all
        return gradients

    def to_restore(self, classes: int) -> list[Tensor]:
        # torch.quantile refuses more than 16 million values, and WRN-28-10 has 36.
        values = torch.cat([fisher.flatten() for fisher in self._fisher])
        rank = math.ceil((self.restore or 0) * (len(values) - 1))
        # Each is much the faster one on its device.
        threshold = values.sort().values[rank] if values.is_cuda else values.kthvalue(rank + 1).values
        return [fisher < threshold for fisher in self._fisher]


def weight_posterior(
    module: nn.Module, epoch: Callable[[], Iterable[tuple[Tensor, Tensor]]], epochs: int = 5, lr: float = 8e-4
) -> dict[str, Tensor]:
    """Estimates the posterior that `petal` needs, by training a copy of a classifier further.

    Args:
        module: The classifier. It does not change.
        epoch: A function that gives shuffled batches of source images with their labels.
        epochs: The number of epochs.
        lr: SGD's rate.

    Returns:
        Each weight's mean and variance, stacked, by its name.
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
    posterior = {}
    for name in ends[0]:
        variance, mean = torch.var_mean(torch.stack([end[name] for end in ends]), 0, correction=0)
        posterior[name] = torch.stack([mean, variance])
    return posterior
