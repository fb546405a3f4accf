"""Balanced BatchNorm's layer: its update and pooling, and their gradient, written by hand.

Autograd's own would take a hundred small operations a layer, and go over the features twice as often.
"""

from typing import Any

import torch
from torch import Tensor

from pura.tta.parts.sample_moments import raw_moments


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

    def class_moments(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Each class's mean and variance, K × C. The rows of absent classes are zero."""
        if len(self.shape) > 1:
            x = x.movedim(1, -1).flatten(0, -2)
        mean, square = self.average @ torch.stack(raw_moments(x))
        return mean, torch.addcmul(square, mean, mean, value=-1).clamp_min_(0)

    def to_members(self, gradients: Tensor, x: Tensor) -> Tensor:
        """Gradients of class averages, ... × K × C, as those of single values, in a shape that spreads over `x`."""
        each = (self.average.T @ gradients).unflatten(-2, self.shape).movedim(-1, 2)
        each = each * (self.shape.numel() * x.shape[1] / x.numel())
        return each[(..., *[None] * (x.ndim + 1 - each.ndim))]


def balanced_update(statistics: Tensor, x: Tensor, membership: Membership, gamma: float) -> tuple[Tensor, Tensor]:
    """The class means and variances, 2 × K × C, after the features `x`; and each class's own step."""
    mean, variance = statistics
    own_mean, own_variance = membership.class_moments(x)
    rate = membership.rate
    gap = own_mean - mean
    step = rate * gap
    spread = torch.addcmul(rate * own_variance, step, gap - step)
    mean = mean.add(step, alpha=1 - gamma)
    variance = variance.add(torch.addcmul(spread, rate, variance, value=-1), alpha=1 - gamma)
    if gamma:
        weight = gamma / membership.present
        mean = mean + weight * step.sum(0)
        variance = variance + weight * (spread.sum(0) - rate.sum() * variance)
    return torch.stack([mean, variance]), step


def pooled(statistics: Tensor) -> tuple[Tensor, Tensor]:
    """The global mean and variance. The spread between classes is over K − 1, as in the authors' code."""
    mean, variance = statistics.mean(1)
    return mean, variance + statistics[0].var(0)


class UpdateAndNormalize(torch.autograd.Function):
    """Gives the output and the new class statistics. The gradient reaches `x` through this one update too."""

    @staticmethod
    def forward(
        context: Any,
        x: Tensor,
        weight: Tensor | None,
        bias: Tensor | None,
        before: Tensor,
        membership: Membership,
        gamma: float,
        eps: float,
    ) -> tuple[Tensor, Tensor]:
        after, step = balanced_update(before, x, membership, gamma)
        mean, variance = pooled(after)
        context.save_for_backward(x, weight, before[0].clone(), after[0].clone(), step, mean, variance)
        context.settings = membership, gamma, eps
        context.mark_non_differentiable(after)
        return torch.batch_norm(x, weight, bias, mean, variance, False, 0.0, eps, False), after

    @staticmethod
    def backward(context: Any, to_output: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, old_means, new_means, step, mean, variance = context.saved_tensors
        membership, gamma, eps = context.settings
        classes = len(new_means)
        inverse = (variance + eps).rsqrt()
        scale = inverse if weight is None else inverse * weight
        _, to_weight, to_bias = torch.ops.aten.native_batch_norm_backward(
            to_output, x, scale, mean, variance, mean, inverse, False, eps, [False, True, True]
        )
        to_x = None
        if context.needs_input_grad[0]:
            rate = membership.rate
            shared = gamma / membership.present
            to_variance = -0.5 * scale * inverse * to_weight
            to_means = torch.addcmul(scale * to_bias / -classes, new_means - mean, to_variance, value=2 / (classes - 1))
            to_spread = to_variance * ((1 - gamma) * (1 - shared * rate.sum()) / classes + shared)
            to_step = (1 - gamma) * to_means + shared * to_means.sum(0) - 2 * step * to_spread
            slope = (2 * to_spread).expand_as(step)
            offset, slope = membership.to_members(rate * torch.stack([to_step - slope * old_means, slope]), x)
            to_x = torch.addcmul(offset, x, slope).addcmul_(to_output, scale[(..., *[None] * (x.ndim - 2))])
        wanted = zip((to_x, to_weight, to_bias), context.needs_input_grad, strict=False)
        return *(gradient if needed else None for gradient, needed in wanted), None, None, None, None
