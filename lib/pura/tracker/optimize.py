"""Making a frozen network fast: folding, packing and bfloat16. Every private torch call lives here."""

from itertools import pairwise
from typing import Any

import torch
from timm.layers import BatchNormAct2d, ConvNormAct, Mlp
from timm.models._efficientnet_blocks import ConvBnAct, DepthwiseSeparableConv, EdgeResidual, InvertedResidual
from timm.models.efficientnet import EfficientNetFeatures
from timm.models.mobilenetv3 import MobileNetV3Features
from timm.models.resnet import BasicBlock
from timm.models.vision_transformer import Attention
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from pura.tta.parts.nested import map_tensors

# The modules that call their children in the order in which they list them.
_CHAINS = (
    nn.Sequential,
    ConvNormAct,
    ConvBnAct,
    DepthwiseSeparableConv,
    EdgeResidual,
    InvertedResidual,
    EfficientNetFeatures,
    MobileNetV3Features,
)


def fold_batch_norm(module: nn.Module) -> None:
    """Folds each BatchNorm that directly follows a convolution into it. The module must be in eval mode."""
    for chain in [part for part in module.modules() if isinstance(part, _CHAINS)]:
        for (convolution_name, convolution), (norm_name, norm) in pairwise(list(chain.named_children())):
            if type(convolution) is nn.Conv2d and isinstance(norm, nn.BatchNorm2d):
                setattr(chain, convolution_name, fuse_conv_bn_eval(convolution, norm))
                setattr(chain, norm_name, norm.act if isinstance(norm, BatchNormAct2d) else nn.Identity())


class PackedConvolution(nn.Module):
    """A convolution whose weights are laid out for the CPU once. torch does that again on every call."""

    def __init__(self, plain: nn.Conv2d) -> None:
        super().__init__()
        self.plain = plain
        self.geometry = plain.padding, plain.stride, plain.dilation, plain.groups
        self.packed: dict[torch.Size, Tensor] = {}
        self.activation = "none"

    def forward(self, x: Tensor) -> Tensor:
        if x.shape[1:] not in self.packed:  # one copy serves every batch size
            weight = self.plain.weight
            self.packed[x.shape[1:]] = torch.ops.mkldnn._reorder_convolution_weight(weight, *self.geometry, x.shape)
        weight = self.packed[x.shape[1:]]
        return torch.ops.mkldnn._convolution_pointwise(
            x, weight, self.plain.bias, *self.geometry, self.activation, [], ""
        )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"packed": {}}  # packed tensors cannot be copied


class PackedLinear(nn.Module):
    """A linear layer run by oneDNN. torch's own float32 product takes over twice as long on AMD's processors."""

    def __init__(self, plain: nn.Linear) -> None:
        super().__init__()
        self.plain = plain
        self.packed: list[Tensor] = []

    def forward(self, x: Tensor) -> Tensor:
        if not self.packed:
            self.packed.append(torch.ops.mkldnn._reorder_linear_weight(self.plain.weight, x.shape[:-1].numel()))
        return torch.ops.mkldnn._linear_pointwise(x, self.packed[0], self.plain.bias, "none", [], "")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"packed": []}


def pack_weights(module: nn.Module) -> None:
    """Packs the layers of a frozen module on the CPU, in place. Only x86 builds of torch gain from it."""
    if not _can_pack():
        return
    for parent in list(module.modules()):
        for name, child in list(parent.named_children()):
            if type(child) is nn.Conv2d:  # timm's subclasses pad or scale in their own way
                setattr(parent, name, PackedConvolution(child))
            elif isinstance(child, nn.Linear) and isinstance(parent, Mlp | Attention):
                setattr(parent, name, PackedLinear(child))
        # A ReLU right after a convolution is done in the same pass.
        in_order = [(name, child) for name, child in parent.named_children() if not isinstance(child, nn.Identity)]
        for (_, first), (name, second) in pairwise(in_order if isinstance(parent, (*_CHAINS, BasicBlock)) else []):
            if isinstance(first, PackedConvolution) and isinstance(second, nn.ReLU) and name != "act2":
                first.activation = "relu"
                setattr(parent, name, nn.Identity())


class InBfloat16(nn.Module):
    """A frozen backbone at half the width, with its outputs widened again."""

    def __init__(self, backbone: nn.Module) -> None:
        super().__init__()
        self.backbone = backbone.bfloat16()

    def forward(self, images: Tensor) -> Any:
        return map_tensors(Tensor.float, self.backbone(images.bfloat16()))


class InFloat64(nn.Module):
    """A score head in double precision. In float32, its rounding would depend on the number of targets."""

    def __init__(self, head: nn.Module) -> None:
        super().__init__()
        self.head = head.double()

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.head(*map(Tensor.double, inputs))


def cpu_has_bfloat16() -> bool:
    """Whether the CPU has bfloat16 instructions. Without them it is emulated, and slower than float32."""
    try:
        return bool(torch.cpu._is_avx512_bf16_supported())
    except AttributeError:
        return False


def _can_pack() -> bool:
    """Where this torch lacks the private operators, or has changed them, the plain convolutions serve."""
    try:
        PackedConvolution(nn.Conv2d(1, 1, 1, device="meta").to_empty(device="cpu"))(torch.zeros(1, 1, 1, 1))
        PackedLinear(nn.Linear(1, 1, device="meta").to_empty(device="cpu"))(torch.zeros(1, 1))
    except (AttributeError, RuntimeError):
        return False
    return torch.backends.cpu.get_cpu_capability().startswith("AVX")
