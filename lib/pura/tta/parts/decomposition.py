"""The principal directions of a few rows, for many layers at once."""

import math

import torch
from torch import Tensor


class Decomposition:
    """Gives Aᵀuᵢ for the eigenvectors uᵢ of A·Aᵀ, where A is K rows with their columns centred.

    The squared length of each is its eigenvalue. Centring leaves rank K − 1, so the rows are first written in an
    orthonormal basis of that size; for the usual K = 3 what remains is one rotation in a plane.
    """

    def __init__(self, rows: int, like: Tensor) -> None:
        helmert = [[1.0] * k + [-float(k)] + [0.0] * (rows - k - 1) for k in range(1, rows)]
        self.basis = torch.nn.functional.normalize(like.new_tensor(helmert), dim=1)
        self.double_angle = like.new_tensor([[0, 1], [1, 0], [1, 0], [0, -1]])
        self.phases = like.new_tensor([[0, -math.pi / 2], [math.pi / 2, 0]])

    def __call__(self, rows: Tensor) -> Tensor:
        centered = self.basis @ rows
        gram = centered @ centered.mT
        if len(self.basis) == 2:
            angle = torch.atan2(*(gram.flatten(-2)[..., None, :] @ self.double_angle).split(1, -1))
            return torch.add(self.phases, angle, alpha=0.5).cos() @ centered
        # eigh raises on values that are not finite or that overflow inside it.
        scaled = (gram / gram.abs().amax((-2, -1), keepdim=True)).nan_to_num(0, 0, 0)
        return torch.linalg.eigh(scaled).eigenvectors.mT @ centered
