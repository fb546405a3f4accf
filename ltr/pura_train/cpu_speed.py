"""A way around a slow kernel of torch, for training in bfloat16 on a CPU."""

import contextlib
from collections.abc import Iterator

import torch
from torch import Tensor, nn


class _Float32Convolution(nn.Conv2d):
    def forward(self, maps: Tensor) -> Tensor:
        if maps.is_cuda:
            return super().forward(maps)
        with torch.autocast("cpu", enabled=False):
            return super().forward(maps.float()).to(maps.dtype)


@contextlib.contextmanager
def strided_depthwise_in_float32(network: nn.Module) -> Iterator[None]:
    """Keeps depthwise convolutions with a stride out of the CPU's autocast. Their bfloat16 gradient is far slower."""
    convolutions = (layer for layer in network.modules() if type(layer) is nn.Conv2d)
    slow = [layer for layer in convolutions if layer.groups > 1 and layer.stride != (1, 1)]
    for layer in slow:
        layer.__class__ = _Float32Convolution
    try:
        yield
    finally:
        for layer in slow:
            layer.__class__ = nn.Conv2d
