"""Frozen convolutions whose weights are laid out for the CPU once. torch does that again on every call."""

from typing import Any

import torch
from torch import Tensor, nn


class PackedConvolution(nn.Module):
    def __init__(self, plain: nn.Conv2d) -> None:
        super().__init__()
        self.plain, self.geometry = plain, (plain.padding, plain.stride, plain.dilation, plain.groups)
        self.packed: dict[torch.Size, Tensor] = {}

    def forward(self, x: Tensor) -> Tensor:
        if torch.compiler.is_compiling():  # an export needs the plain operation
            return self.plain(x)
        if x.shape not in self.packed:
            weight = self.plain.weight
            self.packed[x.shape] = torch.ops.mkldnn._reorder_convolution_weight(weight, *self.geometry, x.shape)
        weight = self.packed[x.shape]
        return torch.ops.mkldnn._convolution_pointwise(x, weight, self.plain.bias, *self.geometry, "none", [], "")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"packed": {}}  # packed tensors cannot be copied


def pack_convolutions(module: nn.Module) -> None:
    """In place, for a float32 module on the CPU that needs no gradient. Only x86 builds of torch gain from it."""
    if not torch.backends.cpu.get_cpu_capability().startswith("AVX") or not torch.backends.mkldnn.is_available():
        return
    for parent in list(module.modules()):
        for name, child in list(parent.named_children()):
            if isinstance(child, nn.Conv2d):
                setattr(parent, name, PackedConvolution(child))
