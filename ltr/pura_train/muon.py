"""The Muon optimiser (Jordan et al., 2024), which needs fewer samples than AdamW in a short run."""

import math
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.95
_SMALLEST_SIDE = 32
_ADAMW_RMS = 0.2  # of a typical AdamW update, so that both kinds of step can share a learning rate
_NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315
_ITERATIONS = 5


class Muon(torch.optim.AdamW):
    """Steps each weight matrix along its orthogonalised momentum, and leaves all other parameters to AdamW."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None and is_matrix(weight):
                    self._step_matrix(weight, group["lr"], group["weight_decay"])
                    weight.grad = None  # so that AdamW passes it over
        super().step()

    def _step_matrix(self, weight: Tensor, rate: float, decay: float) -> None:
        assert weight.grad is not None
        state = self.state[weight]
        if not state:
            state["step"] = torch.zeros(())  # AdamW's loader expects one in every state
            state["momentum"] = torch.zeros_like(weight)
        state["momentum"].lerp_(weight.grad, 1 - _MOMENTUM)
        nesterov = weight.grad.lerp(state["momentum"], _MOMENTUM)
        direction = orthogonalized(nesterov.flatten(1))
        weight.mul_(1 - rate * decay)
        weight.sub_(direction.reshape(weight.shape), alpha=rate * _ADAMW_RMS * math.sqrt(max(direction.shape)))


def is_matrix(weight: Tensor) -> bool:
    """Whether this is the weight of a hidden linear layer or convolution, rather than a bias, embedding or output."""
    return weight.ndim in (2, 4) and min(weight.shape[:2]) >= _SMALLEST_SIDE


def orthogonalized(matrix: Tensor) -> Tensor:
    """The matrix with its singular vectors kept, and its singular values brought near 1 by Newton-Schulz steps."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalized(matrix.T).T
    a, b, c = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=b, alpha=c)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=a)
    return matrix
