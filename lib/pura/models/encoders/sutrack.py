"""SUTrack (Chen et al., AAAI 2025): one Fast-iTPN over the six channels of both streams."""

import re
from typing import Literal

import torch
from timm.layers import Mlp, SwiGLU
from torch import Tensor, nn
from torch.nn import functional

from pura import Count
from pura.config import Model
from pura.models.encoders.parts.clip_text import empty_text_embedding
from pura.models.encoders.vit_base import VitBase, layer_norm
from pura.models.features import Template
from pura.models.tokens import Tokens

_MLP_RATIO = 3
_BODY = "encoder.body."


class MlpBlock(nn.Module):
    """A block without attention, on B × H × W × width maps."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm2 = layer_norm(width)
        self.mlp = Mlp(width, _MLP_RATIO * width, norm_layer=layer_norm)

    def forward(self, maps: Tensor) -> Tensor:
        return maps + self.mlp(self.norm2(maps))


class Merge(nn.Module):
    """Halves the side of B × H × W × width maps, and doubles their width."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = layer_norm(width)
        self.reduction = nn.Conv2d(width, 2 * width, 2, 2)

    def forward(self, maps: Tensor) -> Tensor:
        return self.reduction(self.norm(maps).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


class Stem(nn.Module):
    """Fast-iTPN's two early stages, which make B × cells × width tokens of a B × 6 × H × W crop."""

    def __init__(self, width: int, patch_size: int, depth: int) -> None:
        super().__init__()
        self.proj = nn.Conv2d(6, width // 4, patch_size // 4, patch_size // 4)
        self.stages = nn.Sequential()
        for stage_width in (width // 4, width // 2):
            self.stages.extend(nn.Sequential(*(MlpBlock(stage_width) for _ in range(depth)), Merge(stage_width)))

    def forward(self, crop: Tensor) -> Tensor:
        return self.stages(self.proj(crop).permute(0, 2, 3, 1)).flatten(1, 2)


class SuTrackEncoder(VitBase):
    """Both streams become one stream of tokens. Its two register tokens are the class token and the text token.

    Attributes:
        stem_depth: The blocks in each of the two early stages.
        templates: With 2, the online template passes the ViT beside the first.
    """

    stem_depth: Count = 1
    templates: Literal[1, 2] = 1

    has_score_heads = False
    timm_family = None
    published_names = (
        (r"^(task_decoder|text_encoder)\..*", ""),
        (r"^encoder\.body\.template_(back|fore)ground_token", r"encoder.\1ground"),
        (r"^encoder\.body\.search_token", "encoder.search_token"),
        (r"^encoder\.body\.", "encoder.backbone."),
        (r"fc_norm", "norm"),
        (r"gamma_(\d)", r"ls\1.gamma"),
        (r"ffn_ln", "norm"),
        (r"mlp\.w1", "mlp.fc1_g"),
        (r"mlp\.w2", "mlp.fc1_x"),
        (r"mlp\.w3", "mlp.fc2"),
    )

    def __init__(self, config: Model) -> None:
        super().__init__(config)
        width = config.width
        self.template_size = config.template_size
        self.backbone.patch_embed = Stem(width, config.patch_size, self.stem_depth)
        for block in self.backbone.blocks:
            block.mlp = SwiGLU(width, _MLP_RATIO * width, norm_layer=layer_norm)
        self.foreground = nn.Parameter(torch.zeros(width))
        self.background = nn.Parameter(torch.zeros(width))
        self.search_token = nn.Parameter(torch.zeros(width))

    def patches(self, crop: Tensor) -> Tensor:
        return self.backbone.patch_embed(crop)[:, None]

    def embed(self, crop: Tensor, size: Tensor) -> Template:
        kinds = torch.lerp(self.background, self.foreground, self._share_in_box(size[:, 0]))
        return Template((self.patches(crop) + kinds[:, None]).expand(-1, 2, -1, -1), size)

    def tokens_of(self, first: Template, online: Template, search: Tensor) -> Tokens:
        second = online.tokens[:, :1] if self.templates == 2 else None
        return Tokens(first.tokens[:, :1], self.patches(search) + self.search_token, second)

    def from_published(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        if f"{_BODY}cls_token" not in weights:
            return super().from_published(weights)
        weights = dict(weights)
        positions = weights.pop(f"{_BODY}pos_embed").tensor_split([self.search_cells], 1)
        weights[f"{_BODY}pos_embed_x"], weights[f"{_BODY}pos_embed_z"] = positions
        text_projection = (weights[f"text_encoder.text_proj.{name}"].float() for name in ("weight", "bias"))
        text = functional.linear(empty_text_embedding(weights, "text_encoder.clip."), *text_projection)
        weights[f"{_BODY}registers"] = torch.cat([weights.pop(f"{_BODY}cls_token"), text.view(1, 1, -1)], 1)
        _join_attention_projections(weights)
        return super().from_published({self._renumbered(key): value for key, value in weights.items()})

    def _renumbered(self, key: str) -> str:
        """The authors count the stem's layers and the ViT's blocks in one list."""
        found = re.match(r"encoder\.body\.blocks\.(\d+)(.*)", key)
        if not found:
            return key
        number = int(found[1])
        in_stem = 2 * (self.stem_depth + 1)
        place = f"patch_embed.stages.{number}" if number < in_stem else f"blocks.{number - in_stem}"
        return f"{_BODY}{place}{found[2]}"

    def _share_in_box(self, size: Tensor) -> Tensor:
        """The fraction of each template cell's pixels that lie in the target's box: B × cells × 1."""
        side = self.template_size
        half = size[..., None] * side**2 / (side - 1) / 2  # the authors divide by side - 1, and multiply by side
        from_middle = torch.arange(side, device=size.device) - side / 2
        is_inside = (from_middle >= -half) & (from_middle < half)
        columns, rows = is_inside.float().unflatten(2, (-1, self.stride)).mean(3).unbind(1)
        return (rows[:, :, None] * columns[:, None]).flatten(1)[..., None]


def _join_attention_projections(weights: dict[str, Tensor]) -> None:
    """Replaces each block's three projections by one `qkv`, in place. The keys have no bias."""
    for attention in [key.removesuffix("q_bias") for key in weights if key.endswith(".q_bias")]:
        weights[f"{attention}qkv.weight"] = torch.cat([weights.pop(f"{attention}{part}_proj.weight") for part in "qkv"])
        query_bias = weights.pop(f"{attention}q_bias")
        value_bias = weights.pop(f"{attention}v_bias")
        weights[f"{attention}qkv.bias"] = torch.cat([query_bias, torch.zeros_like(query_bias), value_bias])
