"""The baseline that speeds are measured against: the paper's tracker, written the obvious way.

It has explicit masked attention, runs PURA layer by layer with an SVD, embeds the templates in every frame, and decodes
between frames. Ours fuses the attention, keeps the templates' embeddings, folds frozen BatchNorm, recovers all layers
at once, and decodes ahead. On x86 CPUs it also packs the weights for oneDNN.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from pura.engine.requests import DecidedFrame, Estimate, Search, SetOnline, Start
from pura.models.box_head import at_highest, to_corners
from pura.models.normalize import Normalize
from pura.models.score_head import precise_roi_pool
from pura.tta.preprocessing.preprocessor import Preprocessor


class PlainPura(nn.Module):
    """One layer on its own, with an SVD and Python's `if`."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.layer = layer
        self.reset()

    def reset(self) -> None:
        self.theta = self.anchor = torch.cat([self.layer.running_mean, self.layer.running_var])
        self.rows: list[Tensor] = []
        self.momentum = 0.1
        self.spread: float | None = None

    def forward(self, x: Tensor) -> Tensor:
        mean = x.mean((0, 2, 3))
        variance = x.var((0, 2, 3), correction=0)
        count = x.numel() // x.shape[1]
        self.theta = (1 - self.momentum) * self.theta + self.momentum * torch.cat(
            [mean, variance * count / (count - 1)]
        )
        self.rows.append(torch.cat([mean, variance]))
        if len(self.rows) == 3:
            self._recover()
        mean, variance = self.theta.view(2, -1, 1, 1)
        scale = self.layer.weight[:, None, None]
        shift = self.layer.bias[:, None, None]
        return (x - mean) / (variance + self.layer.eps).sqrt() * scale + shift

    def _recover(self) -> None:
        rows = torch.stack(self.rows)
        rows = rows - rows.mean(0)
        vectors, values, _ = torch.linalg.svd(rows @ rows.T / (rows.shape[1] - 1))
        way_back = self.anchor - self.theta
        step = torch.zeros_like(self.theta)
        for value, vector in zip(values, vectors.T, strict=True):
            direction = rows.T @ vector
            direction = direction / (direction.norm() + 1e-6)
            step = step + value / values.norm() * (direction if way_back @ direction > 0 else -direction)
        mean_step, variance_step = (way_back.norm() * step).chunk(2)
        self.theta = self.anchor = self.theta + torch.cat([1e-4 * mean_step, 5e-5 * variance_step])
        self.rows = []
        spread = float(values.mean())
        if self.spread is not None:
            ratio = min(max(1.6 - abs(self.spread - spread), 0.9), 1.1)
            self.momentum = min(max(ratio * self.momentum, 0.1), 0.11)
        self.spread = spread if self.spread is None else 0.95 * self.spread + 0.05 * spread


def with_plain_pura(module: nn.Module) -> nn.Module:
    for name, layer in list(module.named_modules()):
        if isinstance(layer, nn.BatchNorm2d):
            parent, _, child = name.rpartition(".")
            setattr(module.get_submodule(parent), child, PlainPura(layer))
    return module


class PlainEngine:
    """Explicit masked attention, all templates embedded in every frame, and nothing folded or skipped."""

    slots, takes_any_streams = 1, False

    def __init__(self, network: Any, device: torch.device) -> None:
        self.network = network.eval().to(device, memory_format=torch.contiguous_format)
        self.device = device
        with_plain_pura(network.box_head)
        self.normalize = Normalize(network.config).to(device)
        self.side = network.map_side
        hann = torch.hann_window(self.side + 2, periodic=False, device=device)[1:-1]
        self.window = torch.outer(hann, hann)

    @property
    def adapter(self) -> Any:
        return self

    def updates(self, slot: int) -> int:
        return 0

    def new_preprocessor(self) -> Preprocessor:
        return Preprocessor()

    def report(self, report: DecidedFrame) -> None:
        """PURA does not watch frames."""

    def start(self, start: Start) -> None:
        self.first = start.template.pixels
        self.online = [start.template.pixels] * 2
        for layer in self.network.modules():
            if isinstance(layer, PlainPura):
                layer.reset()

    def set_online(self, update: SetOnline) -> None:
        self.online[update.stream] = update.template.pixels

    def locate(self, searches: Sequence[Search]) -> list[Estimate]:
        return [self._locate(search.pixels, search.window) for search in searches]

    @torch.no_grad()
    def _locate(self, search: np.ndarray, window: float) -> Estimate:
        backbone = self.network.encoder.backbone
        z, x = backbone.pos_embed_z, backbone.pos_embed_x
        order = [(self.first, 0, z), (search, 0, x), (self.first, 1, z), (search, 1, x)]
        order += [(self.online[0], 0, z), (self.online[1], 1, z)]
        parts = [backbone.patch_embed(self._image(crop, modality)) + place for crop, modality, place in order]
        tokens = torch.cat(parts, 1)
        cells = z.shape[1]
        mask = tokens.new_zeros(tokens.shape[1], tokens.shape[1])
        mask[-cells:, -2 * cells : -cells] = mask[-2 * cells : -cells, -cells:] = -torch.inf
        for block in backbone.blocks:
            query, key, value = block.attn.qkv(block.norm1(tokens)).chunk(3, 2)
            tokens = tokens + block.attn.proj(_attend(query, key, value, block.attn.num_heads, block.attn.scale, mask))
            tokens = tokens + block.mlp(block.norm2(tokens))
        parts = backbone.norm(tokens).split([part.shape[1] for part in parts], 1)
        grids = [parts[index].unflatten(1, (self.side, self.side)) for index in (1, 3)]
        maps = self.network.box_head(self.network.encoder.fusion(torch.cat(grids, 3).permute(0, 3, 1, 2).contiguous()))
        corners = to_corners(maps.best_box()) * self.side
        scores = [
            _score(head, precise_roi_pool(grid, corners), template)
            for head, grid, template in zip(self.network.score_heads, grids, (parts[0], parts[2]), strict=True)
        ]
        box = at_highest(maps.boxes(), maps.score * (1 - window + window * self.window))[0]
        return Estimate(np.array(box.tolist()), float(maps.score.max()), np.array(scores))

    def _image(self, crop: np.ndarray, modality: int) -> Tensor:
        return self.normalize(torch.from_numpy(crop)[None].to(self.device)).chunk(2, 1)[modality].contiguous()


def _attend(query: Tensor, key: Tensor, value: Tensor, heads: int, scale: float, mask: Tensor | int = 0) -> Tensor:
    query, key, value = (part.unflatten(2, (heads, -1)).transpose(1, 2) for part in (query, key, value))
    return (functional.softmax(query @ key.mT * scale + mask, -1) @ value).transpose(1, 2).flatten(2)


def _score(head: Any, pooled: Tensor, template: Tensor) -> float:
    token = head.norm(head.token)
    for step, memory in zip(head.rounds, (pooled, template), strict=True):
        attended = _attend(step.query(token), step.key(memory), step.value(memory), step.heads, token.shape[2] ** -0.5)
        token = step.norm(step.out(attended))
    return float(head.classify(token).sigmoid())
