"""Crops as network input."""

import torch

_MEAN = (0.485, 0.456, 0.406, 0.449, 0.449, 0.449)
_STD = (0.229, 0.224, 0.225, 0.226, 0.226, 0.226)


class Normalize(torch.nn.Module):
    """N × H × W × C in uint8 to standardised N × C × H × W, for one stream or two."""

    mean: torch.Tensor
    std: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", 255 * torch.tensor(_MEAN)[:, None, None], persistent=False)
        self.register_buffer("std", 255 * torch.tensor(_STD)[:, None, None], persistent=False)

    def forward(self, crops: torch.Tensor) -> torch.Tensor:
        channels = crops.shape[3]
        return (crops.permute(0, 3, 1, 2).contiguous().float() - self.mean[:channels]) / self.std[:channels]
