"""Making a frozen network fast: folding, packing and CUDA graphs. Every private torch call lives here."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from pura.tta.adapter import Adapter

_WARM_UP_RUNS = 3


def fold_batch_norm(module: nn.Module) -> None:
    """In place, for every convolution that a BatchNorm follows in a Sequential. The module must be in eval mode."""
    for chain in [part for part in module.modules() if isinstance(part, nn.Sequential)]:
        for index in range(len(chain) - 1):
            convolution, norm = chain[index], chain[index + 1]
            if isinstance(convolution, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                chain[index], chain[index + 1] = fuse_conv_bn_eval(convolution, norm), nn.Identity()


class PackedConvolution(nn.Module):
    """Its weights are laid out for the CPU once. torch does that again on every call."""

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
    if not _can_pack():
        return
    for parent in list(module.modules()):
        for name, child in list(parent.named_children()):
            if isinstance(child, nn.Conv2d):
                setattr(parent, name, PackedConvolution(child))


class InBfloat16(nn.Module):
    """A frozen backbone at half the width, with its outputs widened again."""

    def __init__(self, backbone: nn.Module) -> None:
        super().__init__()
        self.backbone = backbone.bfloat16()

    def forward(self, images: Tensor) -> list[Tensor]:
        return [features.float() for features in self.backbone(images.bfloat16())]


def cpu_has_bfloat16() -> bool:
    """Without its instructions it is emulated, and slower than float32."""
    try:
        return bool(torch.cpu._is_avx512_bf16_supported())
    except AttributeError:
        return False


def _can_pack() -> bool:
    """Where this torch lacks the private operators, or has changed them, the plain convolutions serve."""
    try:
        PackedConvolution(nn.Conv2d(1, 1, 1, device="meta").to_empty(device="cpu"))(torch.zeros(1, 1, 1, 1))
    except (AttributeError, RuntimeError):
        return False
    return torch.backends.cpu.get_cpu_capability().startswith("AVX")


class CapturedStep:
    """Valid until the templates are allocated anew; changes in place are seen."""

    def __init__(self, step: Callable[[Tensor], Tensor], example: Tensor, adapter: Adapter) -> None:
        self.search, self.graph = example.clone(), torch.cuda.CUDAGraph()
        before = adapter.state_dict()
        with torch.cuda.device(example.device):
            stream = torch.cuda.Stream()
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                for _ in range(_WARM_UP_RUNS):
                    step(self.search)
            with torch.cuda.graph(self.graph, stream=stream):
                self.output = step(self.search)
            torch.cuda.current_stream().wait_stream(stream)
        adapter.load_state_dict(before)
        self.adapter, self.state = adapter, list(adapter.state.values())

    def is_current(self) -> bool:
        """Whether the adapter still works on the tensors that the graph points to."""
        self.adapter.follow_source()
        return list(map(id, self.adapter.state.values())) == list(map(id, self.state))

    def __call__(self, search: Tensor) -> Tensor:
        self.search.copy_(search)
        self.graph.replay()
        return self.output
