"""Filters that tell a template's target from its surroundings, by ridge regression on its cells' features."""

import torch
from torch import Tensor

RIDGE_MAPS = 4
_PENALTY = 0.3
_NEWTON_STEPS = 12


def ridge_filters(features: Tensor, size: Tensor, position: Tensor) -> Tensor:
    """From N × cells × C features of unit length, N × 4 × C: inside the box, near its centre, and x and y within it."""
    half = size[..., None] * features.shape[1] ** 0.5 / 2
    inside = (half - position.abs() + 0.5).clamp(0, 1).prod(1, keepdim=True)
    relative = position / half.clamp_min(0.5)
    targets = torch.cat([inside, torch.exp(-2 * relative.square().sum(1, keepdim=True)), inside * relative], 1)
    with torch.autocast(features.device.type, enabled=False):
        identity = torch.eye(features.shape[1], device=features.device)
        gram = features @ features.mT + _PENALTY * identity
        # Newton's iteration for the inverse: ONNX has no solver, and a CUDA one makes the host wait.
        inverse = identity / features.shape[1]
        for _ in range(_NEWTON_STEPS):
            inverse = inverse @ (2 * identity - gram @ inverse)
        return targets @ inverse @ features
