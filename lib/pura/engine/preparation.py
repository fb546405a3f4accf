"""From a network and a device to a step that is ready to run: folding, packing, precision and the adapter."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from pura.config import Model, Test
from pura.devices import keep_freed_memory
from pura.engine.optimize import InBfloat16, InFloat64, can_pack, cpu_has_bfloat16, fold_batch_norm, pack_weights
from pura.engine.step import FrameStep, Located
from pura.errors import PuraError
from pura.models.box_head import BoxMaps
from pura.models.encoders.registry import ENCODERS
from pura.models.encoders.vit import VitEncoder
from pura.models.encoders.vit_base import VitBase
from pura.models.network import Network
from pura.tta.adapter import Adapter
from pura.tta.parts.augment import photometric
from pura.tta.spec import MethodSpec


class Prepared(NamedTuple):
    """A step that is ready to run, with its method attached."""

    step: FrameStep
    adapter: Adapter
    method: MethodSpec
    takes_slots: bool  # whether several targets can share a forward pass
    autocast: torch.dtype  # the type that the step runs under; float32 stands for no autocast


def prepare(network: Network, test: Test, method: MethodSpec, device: torch.device, seed: int) -> Prepared:
    """Freezes and optimises `network` in place, moves it to `device`, and attaches the method's adapter."""
    method = method.for_tracker()
    kind = method.adapter_class
    network.eval().requires_grad_(False)
    if kind.traits.takes_gradients and method.options.get("as_in_pura") and isinstance(network.encoder, VitEncoder):
        _give_fusion_norm_to_head(network)
    takes_slots = can_batch(method)
    if test.cuda_graph and not (device.type == "cuda" and takes_slots and kind.has_static_step(method.options)):
        raise PuraError("test.cuda_graph needs a GPU and a method that pura onnx could export; turn it off")

    names_encoder = _names_whole_network(method)
    is_frozen = kind.traits.adapts_backbone or not names_encoder
    narrows_blocks = is_frozen and has_narrow_blocks(network.config, test, device)
    if test.precision == "int8" and not narrows_blocks:
        raise PuraError(
            "test.precision=int8 needs a ViT on an x86 CPU, test.pack_weights, and a method that leaves the "
            "encoder alone; choose another precision, or export with pura onnx --int8"
        )
    if is_frozen:
        fold_batch_norm(network.encoder if _adapts_head(method, network) else network)
        if narrows_blocks or (device.type == "cpu" and test.pack_weights and test.precision == "float32"):
            _lay_out_for_cpu(network, test, trains_head=not kind.traits.takes_slots)
    step = FrameStep(network, test.cautious).to(device)

    gets_whole_network = kind.traits.adapts_backbone or names_encoder
    offered: dict[str, Any] = {"seed": seed, "labels": cells_inside_box}
    if not kind.traits.is_static:
        relight = _Relight(step)
        offered["augment"] = relight.search if gets_whole_network else relight.fused
    adapter = method.attach(step.locator if gets_whole_network else network.box_head, **offered)
    autocast = torch.float32 if narrows_blocks else getattr(torch, test.precision)
    return Prepared(step, adapter, method, takes_slots, autocast)


def can_batch(method: MethodSpec) -> bool:
    """Whether several targets can share a forward pass under this method."""
    kind = method.adapter_class
    return kind.traits.takes_slots and not kind.traits.watches_frames and not _names_whole_network(method)


def has_narrow_blocks(model: Model, test: Test, device: torch.device) -> bool:
    """Whether `test.precision` is met by packing a ViT's linear layers in that type. All else then stays float32."""
    is_offered = test.precision == "int8" or (test.precision == "bfloat16" and cpu_has_bfloat16())
    is_vit = issubclass(ENCODERS.named(model.encoder), VitBase)
    return is_offered and is_vit and device.type == "cpu" and test.pack_weights and can_pack()


def uses_bfloat16_backbone(test: Test, device: torch.device) -> bool:
    """Whether `test.fast_backbone` takes effect on this device."""
    return test.fast_backbone and test.precision == "float32" and device.type == "cpu" and cpu_has_bfloat16()


def _adapts_head(method: MethodSpec, network: Network) -> bool:
    """Whether the box head's BatchNorm layers must stay, rather than be folded into their convolutions."""
    kind = method.adapter_class
    finds_layers_in_backbone = (
        kind.traits.adapts_backbone
        and "layers" not in method.options
        and network.encoder.takes_any_streams
        and not isinstance(network.encoder, VitEncoder)
    )
    return kind.traits.adapts_layers and not finds_layers_in_backbone


def _lay_out_for_cpu(network: Any, test: Test, trains_head: bool) -> None:
    if uses_bfloat16_backbone(test, torch.device("cpu")):
        for name in network.encoder.frozen_backbones:
            setattr(network.encoder, name, InBfloat16(getattr(network.encoder, name)))
    keep_freed_memory()
    pack_weights(network.encoder if trains_head else network, test.precision)
    network.score_heads = nn.ModuleList(map(InFloat64, network.score_heads))


def _names_whole_network(method: MethodSpec) -> bool:
    """Whether `layers` gives names within the whole network. Otherwise they are names within the box head."""
    layers = method.options.get("layers", getattr(method.adapter_class, "layers", []))
    patterns = [layers] if isinstance(layers, str) else layers
    return any(pattern.startswith(("encoder", "box_head")) for pattern in patterns)


class _Relight:
    """A frame under other light, for the methods that compare two views of it."""

    def __init__(self, step: FrameStep) -> None:
        self.step = step
        step.register_forward_pre_hook(self._note_inputs)

    def search(self, normalized: Tensor, generator: torch.Generator) -> Tensor:
        images = self.inputs[2][0].unflatten(2, (-1, 3)).permute(2, 3, 0, 1) / 255
        return self.step.normalize((photometric(images, generator) * 255).permute(2, 3, 0, 1).flatten(2)[None])

    @torch.no_grad()
    def fused(self, fused: Tensor, generator: torch.Generator) -> Tensor:
        """The box head's input, without a gradient through the encoder."""
        return self.step.network.encoder(*self.step.templates(*self.inputs[:2]), self.search(fused, generator)).fused

    def _note_inputs(self, step: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        self.inputs = inputs


class _HeadAfterFusion(nn.Module):
    def __init__(self, fusion: nn.Module, head: nn.Module) -> None:
        super().__init__()
        self.fusion, self.head = fusion, head

    def forward(self, fused: Tensor, size_prior: Tensor | None) -> BoxMaps:
        return self.head(self.fusion(fused).relu(), size_prior)


def _give_fusion_norm_to_head(network: Any) -> None:
    """Moves the fusion's BatchNorm into the head, so that no gradient need pass through the transformer."""
    convolution, norm, _ = network.encoder.fusion
    network.encoder.fusion = convolution
    network.box_head = _HeadAfterFusion(norm, network.box_head).eval()


def cells_inside_box(output: BoxMaps | Located) -> Tensor:
    """1 for the cells of the predicted box, and 0 for the others."""
    maps = output.maps if isinstance(output, Located) else output
    side = maps.logits.shape[-1]
    box = maps.best_box() * side
    cells = torch.arange(side, device=box.device)
    x, y = ((cells - box[:, :2, None]).abs() <= (box[:, 2:, None] / 2).clamp_min(0.5)).unbind(1)
    return (y[:, :, None] & x[:, None]).long()
