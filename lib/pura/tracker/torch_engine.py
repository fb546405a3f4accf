"""The network and its adaptation, run by torch."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pura.config import Test
from pura.errors import PuraError
from pura.models.box_head import BoxMaps
from pura.models.encoders.vit import VitEncoder
from pura.models.network import Network
from pura.tracker.adaptation import attach_to_tracker
from pura.tracker.engine import Estimate
from pura.tracker.optimize import CapturedStep, InBfloat16, cpu_has_bfloat16, fold_batch_norm, pack_convolutions
from pura.tracker.step import FrameStep
from pura.tta.parts.augment import photometric
from pura.tta.registry import method_named
from pura.tta.spec import MethodSpec


class TorchEngine:
    def __init__(self, network: Network, test: Test, spec: MethodSpec, device: torch.device, seed: int = 0) -> None:
        kind = method_named(spec.method)
        if test.cuda_graph and not (device.type == "cuda" and kind.has_static_step(spec.options)):
            raise PuraError("test.cuda_graph needs a GPU and a method that pura onnx could export; turn it off")
        self.test, self.device, self.network = test, device, network.eval().requires_grad_(False)
        self.takes_any_streams = network.encoder.takes_any_streams
        if kind.trains_affine and spec.options.get("as_in_pura") and isinstance(network.encoder, VitEncoder):
            _give_fusion_norm_to_head(network)
        head_is_frozen = self.takes_any_streams and spec.method in ("none", "auto") and "layers" not in spec.options
        frozen = network if head_is_frozen else network.encoder
        fold_batch_norm(frozen)
        self.step = FrameStep(network, test.cautious).to(device)
        if device.type == "cpu" and test.precision == "float32" and network.encoder.packs_convolutions:
            if test.fast_backbone and cpu_has_bfloat16():
                network.encoder.backbone = InBfloat16(network.encoder.backbone)
            pack_convolutions(frozen)
        self.can_share = kind.static_step and not test.cuda_graph
        self._latest_of: list[TorchEngine | None] = [None]  # whose search the adapter saw last; siblings share the list
        self.window = torch.zeros((), device=device)
        hooks = {"seed": seed, "augment": self._encode_perturbed, "labels": cells_inside_box}
        self.adapter = attach_to_tracker(network if kind.whole_network else network.box_head, spec, **hooks)

    @property
    def updates(self) -> int:
        return self.adapter.updates

    def start(self, template: np.ndarray, size: np.ndarray, search: np.ndarray) -> None:
        self.adapter.reset()
        self._captured: CapturedStep | None = None
        self._set_both_templates(template, size)
        if self.adapter.needs_first_search:
            with torch.inference_mode():
                self._run(torch.from_numpy(search)[None].to(self.device))
            self.adapter.state["updates"].zero_()
            self._set_both_templates(template, size)

    @torch.inference_mode()
    def set_online(self, modality: int, template: np.ndarray, size: np.ndarray) -> None:
        if self.adapter.needs_first_search and self._latest_of[0] is not self:
            self._run(self.search)  # a template is normalised like its own target's search region
        tokens, sizes = self._embed(template, size)
        self.tokens[1, modality], self.sizes[1, modality] = tokens[0, modality], sizes[0, modality]

    @torch.inference_mode()
    def locate(self, search: np.ndarray, window: float) -> Estimate:
        self.window.fill_(window)
        self.search, self._latest_of[0] = torch.from_numpy(search)[None].to(self.device), self
        if self.test.cuda_graph and not (self._captured and self._captured.is_current()):
            self._captured = CapturedStep(self._run, self.search, self.adapter)
        return Estimate.from_step((self._captured or self._run)(self.search).cpu().numpy())

    def sibling(self) -> "TorchEngine":
        """For another target, with the same network and adapter. `start` gives it templates of its own."""
        return copy.copy(self)

    @torch.inference_mode()
    def locate_together(
        self, engines: list["TorchEngine"], searches: list[np.ndarray], window: float
    ) -> list[Estimate]:
        batch, self._latest_of[0] = torch.from_numpy(np.stack(searches)).to(self.device), None
        for engine, search in zip(engines, batch, strict=True):
            engine.search = search[None]
        tokens = torch.stack([engine.tokens for engine in engines], 1).flatten(0, 1)
        sizes = torch.stack([engine.sizes for engine in engines], 1).flatten(0, 1)
        with self._precision():
            answers = self.step.batch(tokens, sizes, batch, self.window.fill_(window))
        return [Estimate.from_step(answer) for answer in answers.cpu().numpy()]

    def _set_both_templates(self, template: np.ndarray, size: np.ndarray) -> None:
        tokens, sizes = self._embed(template, size)
        self.tokens, self.sizes = tokens.repeat(2, 1, 1, 1), sizes.repeat(2, 1, 1)

    def _run(self, search: Tensor) -> Tensor:
        with self._precision():
            return self.step(self.tokens, self.sizes, search, self.window)

    @torch.inference_mode()
    def _embed(self, template: np.ndarray, size: np.ndarray) -> tuple[Tensor, Tensor]:
        sizes = torch.tensor(size, dtype=torch.float32, device=self.device).expand(1, template.shape[2] // 3, 2)
        with self._precision():
            return self.step.embed(torch.from_numpy(template)[None].to(self.device), sizes), sizes

    def _precision(self) -> torch.autocast:
        name = self.test.precision
        # A captured graph must not point into autocast's cache of weights, which is freed on exit.
        return torch.autocast(self.device.type, getattr(torch, name), enabled=name != "float32", cache_enabled=False)

    @torch.no_grad()
    def _encode_perturbed(self, fused: Tensor, generator: torch.Generator) -> Tensor:
        """The box head's input for this frame under other light, without a gradient through the encoder."""
        images = self.search[0].unflatten(2, (-1, 3)).permute(2, 3, 0, 1) / 255
        search = (photometric(images, generator) * 255).permute(2, 3, 0, 1).flatten(2)[None]
        return self.step.encode(self.tokens, self.sizes, search).fused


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


def cells_inside_box(maps: BoxMaps) -> Tensor:
    """1 for the cells of the predicted box, and 0 for the others."""
    side = maps.logits.shape[-1]
    box = maps.best_box() * side
    cells = torch.arange(side, device=box.device)
    x, y = ((cells - box[:, :2, None]).abs() <= (box[:, 2:, None] / 2).clamp_min(0.5)).unbind(1)
    return (y[:, :, None] & x[:, None]).long()
