"""The mean and variance of each sample on its own, with a cheap gradient."""

from typing import Any

import torch
from torch import Tensor

_FEW_CHANNELS = 32


def sample_moments(x: Tensor) -> tuple[Tensor, Tensor]:
    """For N × C × positions..., the N × C means and biased variances over the positions."""
    return (x, torch.zeros_like(x)) if x.ndim == 2 else _Moments.apply(x)


def raw_moments(x: Tensor) -> tuple[Tensor, Tensor]:
    """The N × C means of the values and of their squares, for code that needs no gradient."""
    if x.ndim == 2:
        return x, x.square()
    values = x.flatten(2)
    if values.shape[1] <= _FEW_CHANNELS:  # a product of matrices reads the features once, and writes no copy
        return values.mean(2), (values @ values.mT).diagonal(0, 1, 2) / values.shape[2]
    return values.mean(2), values.square().mean(2)


def batch_moments(means: Tensor, variances: Tensor) -> tuple[Tensor, Tensor]:
    """The whole batch's mean and biased variance, from its samples'."""
    return means.mean(0), variances.mean(0) + means.var(0, correction=0)


class _Moments(torch.autograd.Function):
    """Autograd's own gradient would go over the features several times; this one goes over them once."""

    @staticmethod
    def forward(context: Any, x: Tensor) -> tuple[Tensor, Tensor]:
        with torch.autocast(x.device.type, enabled=False):
            mean, square = raw_moments(x)
        context.save_for_backward(x, mean)
        return mean, (square - mean.square()).clamp_min(0)

    @staticmethod
    def backward(context: Any, to_mean: Tensor, to_variance: Tensor) -> Tensor:
        x, mean = context.saved_tensors
        count = x[0, 0].numel()
        spread = ..., *[None] * (x.ndim - 2)
        slope = 2 * to_variance / count
        return torch.addcmul((to_mean / count - slope * mean)[spread], x, slope[spread])
