"""Cross-correlation with large filters that differ from sample to sample. As a grouped convolution, it is slow."""

import math

import torch
from torch import Tensor, nn


class Correlation(nn.Module):
    """Slides T × T filters over an S × S map that is padded with zeros. A filter's centre is its cell T // 2.

    Down the columns it multiplies Fourier spectra, which takes a third of the operations. The transforms are
    matrix products, since those are fast in ONNX Runtime too.
    """

    filter_transform: Tensor
    map_transforms: Tensor
    inverse_transforms: Tensor
    shift_and_sum: Tensor

    def __init__(self, filter_side: int, map_side: int) -> None:
        super().__init__()
        steps = torch.arange(filter_side) - filter_side // 2
        cells = torch.arange(map_side)
        # The period is so long that what wraps around meets only zeros. With frequencies halfway between the usual
        # ones, each has a mirror image that need not be computed.
        self.frequencies = math.ceil((map_side + filter_side // 2) / 2)
        rates = (torch.arange(self.frequencies, dtype=torch.float64) + 0.5) * math.pi / self.frequencies
        over_steps = torch.outer(rates, steps)
        cos = torch.outer(rates, cells).cos()
        sin = torch.outer(rates, cells).sin()
        buffers = {
            "filter_transform": _rows_in_turn(over_steps.cos(), over_steps.sin()),
            # Two arrangements of a map's spectrum, which give a complex product's real and imaginary part.
            "map_transforms": torch.stack([_rows_in_turn(cos, sin), _rows_in_turn(-sin, cos)]),
            "inverse_transforms": torch.stack([cos.T, -sin.T]) / self.frequencies,
            # For a filter's column and a map's column, the output column to which their product belongs.
            "shift_and_sum": (cells[:, None] == cells + steps[:, None, None]).flatten(0, 1),
        }
        for name, value in buffers.items():
            self.register_buffer(name, value.float().contiguous(), persistent=False)

    def forward(self, filters: Tensor, maps: Tensor) -> Tensor:
        """The N × K × S × S responses to N × C × S × S maps.

        Args:
            filters: N × T × C × K × T. The first T counts a filter's rows, and the last its columns.
            maps: The features to search.
        """
        count, channels, side, _ = maps.shape
        by_frequency = count, self.frequencies, 2 * channels, -1
        filter_spectra = (self.filter_transform @ filters.flatten(2)).view(by_frequency)
        map_rows = maps.transpose(1, 2).flatten(2)
        parts = []
        for transform, inverse in zip(self.map_transforms, self.inverse_transforms, strict=True):
            map_spectra = (transform @ map_rows).view(by_frequency)
            products = filter_spectra.mT @ map_spectra  # of every column of a filter with every column of the map
            spectra = products.view(count, -1, len(self.shift_and_sum)) @ self.shift_and_sum
            parts.append(inverse @ spectra.view(count, self.frequencies, -1))
        from_real, from_imaginary = parts
        return (from_real + from_imaginary).view(count, side, -1, side).transpose(1, 2)


def _rows_in_turn(first: Tensor, second: Tensor) -> Tensor:
    """The rows of two matrices, taken from each in turn."""
    return torch.stack([first, second], 1).flatten(0, 1)
