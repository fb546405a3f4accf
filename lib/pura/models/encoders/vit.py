"""The paper's encoder: one ViT over both modalities' templates and search regions."""

import math
from functools import partial
from typing import Any

import timm
import torch
from timm.layers import PatchEmbed, resample_abs_pos_embed
from timm.models.vision_transformer import Block
from torch import Tensor, nn
from torch.nn import functional

from pura.config import Model
from pura.models.features import Encoder, Features, Template, conv_bn_relu, split_modalities

_PATCH = 16


class VitBackbone(nn.Module):
    def __init__(self, config: Model) -> None:
        super().__init__()
        norm: Any = partial(nn.LayerNorm, eps=1e-6)
        self.patch_embed = PatchEmbed(None, _PATCH, embed_dim=config.width)
        self.pos_embed_z = _positions(config.template_size, config.width)
        self.pos_embed_x = _positions(config.search_size, config.width)
        self.blocks = nn.ModuleList(
            Block(config.width, config.heads, qkv_bias=True, drop_path=rate, norm_layer=norm)
            for rate in torch.linspace(0, config.drop_path, config.depth, device="cpu").tolist()
        )
        self.norm = norm(config.width)

    def forward(self, tokens: Tensor, template_cells: int) -> Tensor:
        """Encode tokens that end in the two online templates, and return all but those."""
        for index, block in enumerate(self.blocks):
            tokens = _run_block(block, tokens, template_cells, keep_online=index + 1 < len(self.blocks))
        return self.norm(tokens)


class VitEncoder(Encoder):
    stride = _PATCH
    backbone: VitBackbone
    timm_family = "vit_"

    def __init__(self, config: Model) -> None:
        super().__init__(config)
        self.backbone = VitBackbone(config)
        self.fusion = conv_bn_relu(2 * config.width, config.width)

    def timm_weights(self, name: str) -> dict[str, Tensor]:
        vit: Any = timm.create_model(name, pretrained=True, num_classes=0)
        weights = vit.state_dict()
        positions = weights.pop("pos_embed")[:, -vit.patch_embed.num_patches :]
        for key in ("pos_embed_z", "pos_embed_x"):
            side = math.isqrt(self.backbone.get_parameter(key).shape[1])
            weights[key] = resample_abs_pos_embed(positions, [side, side], num_prefix_tokens=0, antialias=False)
        return weights

    def embed(self, crop: Tensor, size: Tensor) -> Template:
        return Template(self._patches(crop) + self.backbone.pos_embed_z, size)

    def forward(self, first: Template, online: Template, search: Tensor) -> Features:
        cells, side = first.tokens.shape[2], search.shape[-1] // _PATCH
        by_modality = torch.cat([first.tokens, self._patches(search) + self.backbone.pos_embed_x], 2)
        tokens = torch.cat([by_modality.flatten(1, 2), online.tokens.flatten(1, 2)], 1)
        encoded = self.backbone(tokens, cells).unflatten(1, (2, -1))
        maps = encoded[:, :, cells:].unflatten(2, (side, side))
        fused = self.fusion(torch.cat(maps.unbind(1), -1).permute(0, 3, 1, 2))
        return Features(fused, maps, encoded[:, :, :cells], None)

    def _patches(self, crop: Tensor) -> Tensor:
        return self.backbone.patch_embed(split_modalities(crop)).unflatten(0, (-1, 2))


def _positions(crop_size: int, width: int) -> nn.Parameter:
    return nn.Parameter(nn.init.trunc_normal_(torch.empty(1, (crop_size // _PATCH) ** 2, width), std=0.02))


def _run_block(block: Any, tokens: Tensor, cells: int, keep_online: bool) -> Tensor:
    """timm's block, in which the two online templates do not see each other.

    Three unmasked calls stand for the mask: a mask rules out the fastest attention kernels.
    """
    attention = functional.scaled_dot_product_attention
    shared = tokens.shape[1] - 2 * cells
    projected = block.attn.qkv(block.norm1(tokens)).unflatten(2, (3, block.attn.num_heads, -1))
    query, key, value = projected.permute(2, 0, 3, 1, 4).unbind(0)
    parts = [attention(query[:, :, :shared], key, value)]
    if keep_online:
        middle = shared + cells
        parts.append(attention(query[:, :, shared:middle], key[:, :, :middle], value[:, :, :middle]))
        key, value = (torch.cat([seen[:, :, :shared], seen[:, :, middle:]], 2) for seen in (key, value))
        parts.append(attention(query[:, :, middle:], key, value))
    else:
        tokens = tokens[:, :shared]
    attended = torch.cat([part.transpose(1, 2) for part in parts], 1).flatten(2)
    tokens = tokens + block.drop_path1(block.attn.proj(attended))
    return tokens + block.drop_path2(block.mlp(block.norm2(tokens)))
