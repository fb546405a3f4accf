"""Crops as network input."""

import torch

from pura.config import Model

_MEAN = {"visible": (0.485, 0.456, 0.406), "thermal": (0.449, 0.449, 0.449)}
_STD = {"visible": (0.229, 0.224, 0.225), "thermal": (0.226, 0.226, 0.226)}


class Normalize(torch.nn.Module):
    """N × H × W × C in uint8 to standardised N × C × H × W, for one stream or two."""

    mean: torch.Tensor
    std: torch.Tensor

    def __init__(self, config: Model) -> None:
        super().__init__()
        for name, values in (("mean", _MEAN), ("std", _STD)):
            by_channel = torch.tensor(values["visible"] + values[config.thermal_statistics])
            self.register_buffer(name, 255 * by_channel[:, None, None], persistent=False)

    def forward(self, crops: torch.Tensor) -> torch.Tensor:
        channels = crops.shape[3]
        return (crops.permute(0, 3, 1, 2).contiguous().float() - self.mean[:channels]) / self.std[:channels]
