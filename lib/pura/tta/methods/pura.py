"""PURA (Shao, Hu, Fan and Liu, CVPR 2025): the paper's three algorithms, as its authors' code computes them.

A layer's parameters are θ = [μ; σ²]. Algorithms 2 and 3 see all layers at once: their tensors are layers × rows × 2C,
after an axis of slots if there are several targets.
"""

from dataclasses import dataclass
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor
from torch.linalg import vector_norm

from pura.tta.parts.options import Bounds, Fraction, FractionBounds, NonNegative
from pura.tta.parts.statistics_table import StatisticsTable


@dataclass(eq=False, repr=False)
class Pura(StatisticsTable):
    """The paper's method. A variant overrides one of its algorithms: `fast_update`, `recover` or `scale_momentum`."""

    momentum: Fraction = 0.1  # m
    interval: Annotated[int, Field(ge=2, le=1000)] = 3  # K
    lr_mean: NonNegative = 1e-4  # η_μ
    lr_var: NonNegative = 5e-5  # η_σ
    threshold: NonNegative = 0.6  # ξ
    spread_decay: Fraction = 0.95  # m_λ
    scale_range: Bounds = (0.9, 1.1)
    momentum_range: FractionBounds | None = None
    recovery: bool = True
    scaling: bool = True

    takes_slots = True

    def fast_update(self, theta: Tensor, row: Tensor, m: Tensor, n: int) -> Tensor:
        """Algorithm 1, every frame. `row` is the frame's mean and biased variance over its n values."""
        unbiased = torch.addcmul(row, row, self.is_variance, value=1 / (n - 1))
        return torch.lerp(theta, unbiased, m)

    def every_interval(self, due: Tensor) -> None:
        """Every K-th frame, for the layers that are `due`."""
        eigenvalues, z = self.decompose(self.state["rows"])
        self.recover(eigenvalues, z, due)
        if self.scaling:
            self.scale_momentum(eigenvalues, due)

    def decompose(self, A: Tensor) -> tuple[Tensor, Tensor]:
        """For the K centred rows of A: the eigenvalues λᵢ of A·Aᵀ/(2C − 1), and zᵢ = Aᵀuᵢ/‖Aᵀuᵢ‖."""
        directions = self.principal_directions(A)
        lengths = vector_norm(directions, dim=-1, keepdim=True)
        return lengths.square() / self.degrees_of_freedom, directions / (lengths + 1e-6)

    def recover(self, eigenvalues: Tensor, z: Tensor, due: Tensor) -> None:
        """Algorithm 2: a step along the principal directions, back towards the anchor θₐ."""
        theta, anchor = self.state["theta"], self.state["anchor"]
        d = anchor - theta
        weights = eigenvalues / vector_norm(eigenvalues, dim=-2, keepdim=True)
        g = vector_norm(d, dim=-1, keepdim=True) * (torch.where(z @ d.mT > 0, weights, -weights).mT @ z)
        recovered = torch.addcmul(theta, self.learning_rates, g).maximum(self.floor)
        # Identical frames give 0/0 and huge ones overflow. Neither has a direction to offer.
        self.assign("theta", recovered, where=due & self.is_finite(recovered))
        self.assign("anchor", theta, where=due)

    def scale_momentum(self, eigenvalues: Tensor, due: Tensor) -> None:
        """Algorithm 3: m grows while the mean eigenvalue L stays near its moving average λ̄."""
        m, average = self.state["momentum"], self.state["spread"]
        L = eigenvalues.sum(-2, keepdim=True) / self.interval
        due = due & self.is_finite(L)
        has_average = average >= 0
        r = (1 + self.threshold - (average - L).abs()).clamp(*self.scale_range)
        low, high = self.momentum_range or (self.momentum, min(1.1 * self.momentum, 1.0))
        self.assign("momentum", (r * m).clamp(low, high), where=due & has_average)
        self.assign("spread", torch.where(has_average, torch.lerp(L, average, self.spread_decay), L), where=due)
