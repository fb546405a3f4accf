"""The paper's encoder: one ViT over both modalities' templates and search regions."""

import math
from functools import partial
from typing import Any

import torch
from timm.layers import PatchEmbed, resample_abs_pos_embed
from timm.models.vision_transformer import Block
from torch import Tensor, nn
from torch.nn import functional

from pura.config import Model
from pura.models.features import Encoder, Features, Template, conv_bn_relu, split_modalities
from pura.models.pretrained_vit import load_vit


class VitBackbone(nn.Module):
    def __init__(self, config: Model) -> None:
        super().__init__()
        norm: Any = partial(nn.LayerNorm, eps=1e-6)
        self.patch_embed = PatchEmbed(None, config.patch_size, embed_dim=config.width)
        self.pos_embed_z = _positions(config.template_size // config.patch_size, config.width)
        self.pos_embed_x = _positions(config.search_size // config.patch_size, config.width)
        self.registers = nn.Parameter(torch.zeros(1, config.registers, config.width)) if config.registers else None
        scale = 1.0 if config.layer_scale else None
        self.blocks = nn.ModuleList(
            Block(config.width, config.heads, qkv_bias=True, init_values=scale, drop_path=rate, norm_layer=norm)
            for rate in torch.linspace(0, config.drop_path, config.depth, device="cpu").tolist()
        )
        self.norm = norm(config.width)

    def forward(self, tokens: Tensor, template_cells: int) -> Tensor:
        """Encode tokens that end in the two online templates, and return all but those."""
        if self.registers is not None:
            tokens = torch.cat([self.registers.expand(len(tokens), -1, -1), tokens], 1)
        for index, block in enumerate(self.blocks):
            tokens = _run_block(block, tokens, template_cells, keep_online=index + 1 < len(self.blocks))
        return self.norm(tokens if self.registers is None else tokens[:, self.registers.shape[1] :])


class VitEncoder(Encoder):
    backbone: VitBackbone
    timm_family = ""

    def __init__(self, config: Model) -> None:
        super().__init__(config)
        self.stride, self.backbone = config.patch_size, VitBackbone(config)
        self.fusion = conv_bn_relu(2 * config.width, config.width)

    def timm_weights(self, name: str) -> dict[str, Tensor]:
        """Its class token is kept only beside register tokens: the paper's tracker has none."""
        vit: Any = load_vit(name, "--init")
        weights, patches = vit.state_dict(), vit.patch_embed.num_patches
        prefix = [weights.pop(key) for key in ("cls_token", "reg_token") if key in weights]
        first, positions = weights.pop("pos_embed").tensor_split([-patches], 1)
        if vit.num_reg_tokens:
            weights["registers"] = torch.cat(prefix, 1) + (first if first.numel() else 0)
        for key in ("pos_embed_z", "pos_embed_x"):
            side = math.isqrt(self.backbone.get_parameter(key).shape[1])
            weights[key] = resample_abs_pos_embed(positions, [side, side], num_prefix_tokens=0, antialias=False)
        return {key.replace("fc_norm", "norm"): value for key, value in weights.items()}

    def embed(self, crop: Tensor, size: Tensor) -> Template:
        return Template(self._patches(crop) + self.backbone.pos_embed_z, size)

    def forward(self, first: Template, online: Template, search: Tensor) -> Features:
        cells, side = first.tokens.shape[2], search.shape[-1] // self.stride
        by_modality = torch.cat([first.tokens, self._patches(search) + self.backbone.pos_embed_x], 2)
        tokens = torch.cat([by_modality.flatten(1, 2), online.tokens.flatten(1, 2)], 1)
        encoded = self.backbone(tokens, cells).unflatten(1, (2, -1))
        maps = encoded[:, :, cells:].unflatten(2, (side, side))
        fused = self.fusion(torch.cat(maps.unbind(1), -1).permute(0, 3, 1, 2))
        return Features(fused, maps, encoded[:, :, :cells], None)

    def _patches(self, crop: Tensor) -> Tensor:
        return self.backbone.patch_embed(split_modalities(crop)).unflatten(0, (-1, 2))


def _positions(side: int, width: int) -> nn.Parameter:
    return nn.Parameter(nn.init.trunc_normal_(torch.empty(1, side**2, width), std=0.02))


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
    tokens = tokens + block.drop_path1(block.ls1(block.attn.proj(attended)))
    return tokens + block.drop_path2(block.ls2(block.mlp(block.norm2(tokens))))
