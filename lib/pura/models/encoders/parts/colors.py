"""Colour likelihood, as in Staple (Bertinetto et al., CVPR 2016). It holds while a target bends or turns."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_LEVELS = 16
_LOWEST, _HIGHEST = -2.2, 2.7  # of standardised pixels
BINS = _LEVELS**3
COLOR_MAPS = 4


class ColorModel(nn.Module):
    """How much more often a pixel's colour is seen on the target than around it."""

    smoothing: Tensor
    strides: Tensor

    def __init__(self) -> None:
        super().__init__()
        levels = torch.arange(_LEVELS)
        self.register_buffer("smoothing", (-2.0 * (levels[:, None] - levels) ** 2).softmax(1), persistent=False)
        self.register_buffer("strides", _LEVELS ** torch.arange(3.0)[:, None], persistent=False)

    def table(self, images: Tensor, size: Tensor) -> Tensor:
        """N × BINS: from −1 for a colour seen only around the template's box, to 1 for one seen only in it."""
        bins = self._bins(images)
        side = images.shape[-1] // 2
        x, y = (((torch.arange(side, device=size.device) + 0.5) / side - 0.5).abs() * 2 / size[..., None]).unbind(1)
        inside = (1.2 - x[:, None].square() - y[..., None].square()).clamp(1e-3, 1.0)
        outside = (torch.maximum(x[:, None], y[..., None]) - 1).mul(8).clamp(1e-3, 1.0)
        weights = torch.stack([inside, outside], 1).flatten(2)
        counts = weights.new_zeros(len(images), 2, BINS).scatter_add(
            2, bins[:, None].expand(-1, 2, -1), weights / weights.sum(2, keepdim=True)
        )
        for _ in range(3):
            counts = (counts.unflatten(2, (-1, _LEVELS)) @ self.smoothing).transpose(2, 3).flatten(2)
        target, background = counts.float().unbind(1)
        return (target - background) / (target + background + 1e-3)

    def forward(self, tables: Tensor, images: Tensor) -> Tensor:
        """For N × templates × BINS tables, each one's likelihood in the four quarters of every stride-8 cell."""
        likelihood = tables.gather(2, self._bins(images)[:, None].expand(-1, tables.shape[1], -1))
        return functional.pixel_unshuffle(
            functional.avg_pool2d(likelihood.unflatten(2, (images.shape[2] // 2, -1)), 2), 2
        )

    def _bins(self, images: Tensor) -> Tensor:
        levels = (images[..., ::2, ::2].flatten(2) - _LOWEST) * (_LEVELS / (_HIGHEST - _LOWEST))
        return (levels.floor().clamp(0.0, _LEVELS - 1.0) * self.strides).sum(1).long()
