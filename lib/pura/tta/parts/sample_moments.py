"""The mean and variance of each sample on its own, with a cheap gradient."""

from typing import Any

import torch
from torch import Tensor


def sample_moments(x: Tensor) -> tuple[Tensor, Tensor]:
    """For N × C × positions..., the N × C means and biased variances over the positions."""
    return (x, torch.zeros_like(x)) if x.ndim == 2 else _Moments.apply(x)


def batch_moments(means: Tensor, variances: Tensor) -> tuple[Tensor, Tensor]:
    """The whole batch's mean and biased variance, from its samples'."""
    return means.mean(0), variances.mean(0) + means.var(0, correction=0)


class _Moments(torch.autograd.Function):
    """Autograd's own gradient would go over the features several times; this one goes over them once."""

    @staticmethod
    def forward(context: Any, x: Tensor) -> tuple[Tensor, Tensor]:
        positions = list(range(2, x.ndim))
        mean = x.mean(positions)
        context.save_for_backward(x, mean)
        return mean, (x.square().mean(positions) - mean.square()).clamp_min(0)

    @staticmethod
    def backward(context: Any, to_mean: Tensor, to_variance: Tensor) -> Tensor:
        x, mean = context.saved_tensors
        count, spread = x[0, 0].numel(), (..., *[None] * (x.ndim - 2))
        slope = 2 * to_variance / count
        return (x * slope[spread]).add_((to_mean / count - slope * mean)[spread])
