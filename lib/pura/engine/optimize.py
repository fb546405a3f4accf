"""Making a frozen network fast: folding, packing and narrow types. Every private torch call lives here."""

from functools import cache
from itertools import pairwise
from typing import Any

import torch
from timm.layers import BatchNormAct2d, ConvNormAct, Mlp, SwiGLU
from timm.models._efficientnet_blocks import ConvBnAct, DepthwiseSeparableConv, EdgeResidual, InvertedResidual
from timm.models.efficientnet import EfficientNetFeatures
from timm.models.mobilenetv3 import MobileNetV3Features
from timm.models.resnet import BasicBlock
from timm.models.vision_transformer import Attention
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval
from torch.utils._python_dispatch import TorchDispatchMode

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

    @property
    def weight(self) -> Tensor:
        """Some of timm's models read their device from it."""
        return self.plain.weight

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
    """A linear layer run by oneDNN. torch's own float32 product takes over twice as long on AMD's processors.

    In bfloat16, its output has that type too, until it is added to the float32 tokens.
    """

    def __init__(self, plain: nn.Linear, dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        self.plain = plain.to(dtype)
        self.packed: list[Tensor] = []

    def forward(self, x: Tensor) -> Tensor:
        weight = self.plain.weight
        if not self.packed:
            self.packed.append(torch.ops.mkldnn._reorder_linear_weight(weight, x.shape[:-1].numel()))
        return torch.ops.mkldnn._linear_pointwise(x.to(weight.dtype), self.packed[0], self.plain.bias, "none", [], "")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"packed": []}


class Int8Linear(nn.Module):
    """A linear layer that multiplies in int8, with a scale for each output channel and one for each token."""

    def __init__(self, plain: nn.Linear) -> None:
        super().__init__()
        levels = 63 if _int8_sums_overflow() else 127
        self.scales = plain.weight.abs().amax(1).clamp_min(1e-12) / levels
        self.zero_points = torch.zeros_like(self.scales, dtype=torch.int64)
        self.integers = (plain.weight / self.scales[:, None]).round().to(torch.int8)
        self.bias = torch.zeros_like(self.scales) if plain.bias is None else plain.bias.detach()
        self.packed: list[Tensor] = []

    def forward(self, x: Tensor) -> Tensor:
        rows = x.flatten(0, -2)
        if not self.packed:
            self.packed.append(torch.ops.onednn.qlinear_prepack(self.integers, list(rows.shape)))
        token_scales = rows.abs().amax(1, keepdim=True).clamp_min(1e-12) / 127
        integers = (rows / token_scales).add_(128.5).to(torch.uint8)  # the cast cuts off, so the half rounds
        product = _int8_product(integers, self.packed[0], self.scales, self.zero_points)
        return torch.addcmul(self.bias, product, token_scales, out=product).unflatten(0, x.shape[:-1])

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"packed": []}


def _int8_product(rows: Tensor, packed: Tensor, scales: Tensor, zero_points: Tensor) -> Tensor:
    """The float32 product of uint8 rows, whose zero is 128, and packed int8 weights with a scale for each output."""
    weight = packed, scales, zero_points
    return torch.ops.onednn.qlinear_pointwise(rows, 1.0, 128, *weight, None, 1.0, 0, torch.float32, "none", [], "")


@cache
def _int8_sums_overflow() -> bool:
    """Whether the largest int8 product comes out wrong. Processors without VNNI add pairs of terms in 16 bits."""
    side = 64
    packed = torch.ops.onednn.qlinear_prepack(torch.full((side, side), 127, dtype=torch.int8), [side, side])
    rows = torch.full((side, side), 255, dtype=torch.uint8)
    product = _int8_product(rows, packed, torch.ones(side), torch.zeros(side, dtype=torch.int64))
    return bool((product != side * 127 * 127).any())


def pack_weights(module: nn.Module, precision: str = "float32") -> None:
    """Packs the layers of a frozen module on the CPU, in place. Only x86 builds of torch gain from it.

    The linear layers of a transformer's attention and MLP get the `precision`: float32, bfloat16 or int8.
    Those of a patch embedding stay in float32, since every later layer would pass their error on.
    """
    if not can_pack():
        return
    for path, parent in list(module.named_modules()):
        kind = "float32" if "patch_embed" in path.split(".") else precision
        for name, child in list(parent.named_children()):
            if type(child) is nn.Conv2d:  # timm's subclasses pad or scale in their own way
                setattr(parent, name, PackedConvolution(child))
            elif isinstance(child, nn.Linear) and isinstance(parent, Mlp | SwiGLU | Attention):
                packed = Int8Linear(child) if kind == "int8" else PackedLinear(child, getattr(torch, kind))
                setattr(parent, name, packed)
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


class Decomposed(TorchDispatchMode):
    """Splits operators such as `linear` into those that are counted. Before torch 2.6, inference mode hides them."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with self:
            result = func.decompose(*args, **(kwargs or {}))
        return func(*args, **(kwargs or {})) if result is NotImplemented else result


def cpu_has_bfloat16() -> bool:
    """Whether the CPU has bfloat16 instructions. Without them it is emulated, and slower than float32."""
    check = getattr(torch.cpu, "_is_avx512_bf16_supported", None)  # torch 2.4 has none
    return check is not None and check()


def can_pack() -> bool:
    """Whether this is an x86 CPU, and torch has its private operators for oneDNN in the form that we call."""
    try:
        PackedConvolution(nn.Conv2d(1, 1, 1, device="meta").to_empty(device="cpu"))(torch.zeros(1, 1, 1, 1))
        PackedLinear(nn.Linear(1, 1, device="meta").to_empty(device="cpu"))(torch.zeros(1, 1))
    except (AttributeError, RuntimeError):
        return False
    return torch.backends.cpu.get_cpu_capability().startswith("AVX")
