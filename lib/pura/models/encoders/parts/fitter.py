"""Fitting the box: a fine correlation that tells whether the target has grown, and where in a cell it lies."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from pura.models.encoders.parts.correlation import Correlation
from pura.models.features import unit_length

FINE_CHANNELS = 16
FILTERS = 3
FIT_MAPS = 5
_STRETCH = 1.3


class Fitter(nn.Module):
    """Works at half the box head's stride. Deeper features barely change with scale, so they cannot do this."""

    steps: Tensor
    zooms: Tensor
    resampling: Tensor
    cells: Tensor

    def __init__(self, template_side: int, search_side: int) -> None:
        super().__init__()
        self.template_side = template_side
        self.log_sharpness = nn.Parameter(torch.tensor(20.0).log())
        self.correlate = Correlation(template_side, search_side)
        steps = torch.arange(template_side) - template_side // 2
        rows = torch.arange(search_side)
        # As it is, wider, narrower, taller, shorter.
        zooms = _STRETCH ** torch.tensor([[0.0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]])
        sources = (steps / zooms[..., None]).clamp(int(steps[0]), int(steps[-1]))
        buffers = {
            "steps": steps.float(),
            "zooms": zooms,
            "resampling": (1 - (sources[..., None] - steps).abs()).clamp_min(0),
            "cells": torch.stack(torch.meshgrid(rows, rows, indexing="xy")) / 2,
        }
        for name, value in buffers.items():
            self.register_buffer(name, value, persistent=False)

    def filters(self, template: Tensor, size: Tensor) -> Tensor:
        """From N × C × T × T features, N × T × C × 3 × T: the target, wider minus narrower, taller minus shorter."""
        across, down = self.resampling.unbind(1)
        stretched = torch.einsum("zyi,ncij,zxj->nzyxc", down, template, across)
        half = size[:, None, :, None] * self.zooms[..., None] * self.template_side / 2
        x, y = (half + 1.5 - self.steps.abs()).clamp(0, 1).unbind(2)
        mask = y[..., None] * x[..., None, :]
        views = unit_length(stretched.float(), dim=4) * (mask / mask.sum((2, 3), keepdim=True))[..., None]
        filters = torch.cat([views[:, :1], views[:, 1::2] - views[:, 2::2]], 1)
        return filters.permute(0, 2, 4, 1, 3)

    def forward(self, filters: Tensor, search: Tensor) -> Tensor:
        """For N × templates × T × C × 3 × T filters, N × templates × 5 maps at half the search features' side.

        They are read where the target fits best within each cell: the fit, both stretches, and that place's x and y.
        """
        of_all_templates = filters.movedim(1, 3).flatten(3, 4)
        fits = self.correlate(of_all_templates, unit_length(search)).float()
        fits = fits.reshape(-1, FILTERS, *fits.shape[2:])
        weight = (self.log_sharpness.exp().clamp_max(60) * fits[:, :1]).exp()
        values = torch.cat([fits, self.cells.expand(fits.shape[0], -1, -1, -1)], 1)
        read = functional.avg_pool2d(weight * values, 3, 2, 1) / functional.avg_pool2d(weight, 3, 2, 1)
        maps = torch.cat([read[:, :FILTERS], read[:, FILTERS:] - self.cells[:, ::2, ::2]], 1)
        return maps.unflatten(0, filters.shape[:2])
