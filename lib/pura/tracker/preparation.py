"""From a network and a device to a step that is ready to run: folding, packing, precision and the adapter."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from pura.config import Test
from pura.errors import PuraError
from pura.models.box_head import BoxMaps
from pura.models.encoders.vit import VitEncoder
from pura.models.network import Network
from pura.tracker.adaptation import attach_to_tracker
from pura.tracker.optimize import InBfloat16, InFloat64, cpu_has_bfloat16, fold_batch_norm, pack_weights
from pura.tracker.step import FrameStep, Located
from pura.tta.adapter import Adapter
from pura.tta.parts.augment import photometric
from pura.tta.registry import method_named
from pura.tta.spec import MethodSpec


class Prepared(NamedTuple):
    step: FrameStep
    adapter: Adapter
    takes_slots: bool  # whether several targets can share a forward pass


def prepare(network: Network, test: Test, spec: MethodSpec, device: torch.device, seed: int, packs: bool) -> Prepared:
    """The network is changed in place."""
    kind, encoder = method_named(spec.method), network.eval().requires_grad_(False).encoder
    if kind.trains_affine and spec.options.get("as_in_pura") and isinstance(encoder, VitEncoder):
        _give_fusion_norm_to_head(network)
    adapts, names_whole = kind.adapts_behind_input_stage(spec.options), _names_whole_network(spec)
    takes_slots = can_batch(spec)
    if test.cuda_graph and not (device.type == "cuda" and takes_slots and kind.has_static_step(spec.options)):
        raise PuraError("test.cuda_graph needs a GPU and a method that pura onnx could export; turn it off")
    head_is_frozen = not adapts or encoder.takes_any_streams and kind.whole_network and "layers" not in spec.options
    if kind.whole_network or not names_whole:
        fold_batch_norm(network if head_is_frozen else encoder)
        if device.type == "cpu" and packs and test.precision == "float32":
            _lay_out_for_cpu(network, uses_bfloat16_backbone(test, device), trains_head=not kind.takes_slots)
    step, is_whole = FrameStep(network, test.cautious).to(device), kind.whole_network or names_whole
    offered: dict[str, Any] = {"seed": seed, "labels": cells_inside_box}
    if not kind.static_step:
        offered["augment"] = _Relight(step).search if is_whole else _Relight(step).fused
    adapter = attach_to_tracker(step.locator if is_whole else network.box_head, spec, adapts, **offered)
    return Prepared(step, adapter, takes_slots)


def _lay_out_for_cpu(network: Any, in_bfloat16: bool, trains_head: bool) -> None:
    for name in network.encoder.frozen_backbones * in_bfloat16:
        setattr(network.encoder, name, InBfloat16(getattr(network.encoder, name)))
    pack_weights(network.encoder if trains_head else network)
    network.score_heads = nn.ModuleList(map(InFloat64, network.score_heads))


def can_batch(spec: MethodSpec) -> bool:
    return method_named(spec.method).takes_slots and not _names_whole_network(spec)


def uses_bfloat16_backbone(test: Test, device: torch.device) -> bool:
    return test.fast_backbone and test.precision == "float32" and device.type == "cpu" and cpu_has_bfloat16()


def _names_whole_network(spec: MethodSpec) -> bool:
    """Otherwise, `layers` names those of the box head."""
    layers = spec.options.get("layers", [])
    return any(name.startswith(("encoder", "box_head")) for name in ([layers] if isinstance(layers, str) else layers))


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
    """So that it adapts with the head, and no gradient need pass through the transformer."""
    convolution, norm, _ = network.encoder.fusion
    network.encoder.fusion, network.box_head = convolution, _HeadAfterFusion(norm, network.box_head).eval()


def cells_inside_box(output: BoxMaps | Located) -> Tensor:
    """1 for the cells of the predicted box, and 0 for the others."""
    maps = output.maps if isinstance(output, Located) else output
    side = maps.logits.shape[-1]
    box = maps.best_box() * side
    cells = torch.arange(side, device=box.device)
    x, y = ((cells - box[:, :2, None]).abs() <= (box[:, 2:, None] / 2).clamp_min(0.5)).unbind(1)
    return (y[:, :, None] & x[:, None]).long()
