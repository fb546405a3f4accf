"""The centre-based box head. Its BatchNorm layers are the ones that adapt."""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from pura.models.features import conv_bn_relu


class BoxMaps(NamedTuple):
    """The box head's output: for each cell, a score's logit, and a box's size and offset."""

    logits: Tensor  # B × 1 × H × W
    size: Tensor  # B × 2 × H × W
    offset: Tensor  # B × 2 × H × W

    @property
    def score(self) -> Tensor:
        return _bounded_sigmoid(self.logits)

    def boxes(self) -> Tensor:
        """Every cell's box as cx, cy, w, h in fractions of the crop: B × cells × 4."""
        side = self.logits.shape[-1]
        steps = torch.arange(side, device=self.logits.device)
        cells = torch.stack(torch.meshgrid(steps, steps, indexing="xy"))
        return torch.cat([(cells + self.offset) / side, self.size], 1).flatten(2).transpose(1, 2)

    def best_box(self) -> Tensor:
        return at_highest(self.boxes(), self.score)


class BoxHead(nn.Module):
    """Three branches of convolutions on a B × `inputs` × H × W map."""

    def __init__(self, inputs: int, widths: list[int]) -> None:
        super().__init__()
        self.center = _branch([inputs, *widths], 1)
        self.size = _branch([inputs, *widths], 2)
        self.offset = _branch([inputs, *widths], 2)
        # Nearly every cell is background; starting there spares the first steps a huge focal loss.
        nn.init.constant_(self.center.get_parameter(f"{len(widths)}.bias"), -4.0)

    def forward(self, fused: Tensor, size_prior: Tensor | None = None) -> BoxMaps:
        logits, size, offset = (_widen(branch(fused)) for branch in (self.center, self.size, self.offset))
        if size_prior is not None:
            size = size + torch.logit(size_prior.clamp(0.01, 0.99))
        return BoxMaps(logits, _bounded_sigmoid(size), offset)


def at_highest(values: Tensor, score: Tensor) -> Tensor:
    """From B × cells × C values, those at each score map's highest cell."""
    best = score.flatten(1).argmax(1)
    return values.gather(1, best[:, None, None].expand(-1, 1, values.shape[2]))[:, 0]


def to_corners(boxes: Tensor) -> Tensor:
    """Boxes from cx, cy, w, h to left, top, right, bottom."""
    center, size = boxes[..., :2], boxes[..., 2:]
    return torch.cat([center - size / 2, center + size / 2], -1)


def _branch(widths: list[int], outputs: int) -> nn.Sequential:
    return nn.Sequential(*(conv_bn_relu(*pair) for pair in pairwise(widths)), nn.Conv2d(widths[-1], outputs, 1))


def _widen(values: Tensor) -> Tensor:
    """Half precision cannot hold the sigmoid's bounds or a box to the pixel."""
    return values.to(torch.promote_types(values.dtype, torch.float32))


def _bounded_sigmoid(logits: Tensor) -> Tensor:
    return logits.sigmoid().clamp(1e-4, 1 - 1e-4)
