"""TBSI (Hui et al., CVPR 2023): a template that is fused from both streams carries context between them."""

import torch
from timm.layers import Mlp
from torch import Tensor, nn
from torch.nn import functional

from pura.config import Model
from pura.models.encoders.ostrack import SeparateStreamsVit
from pura.models.encoders.vit import side_by_side
from pura.models.encoders.vit_base import layer_norm
from pura.models.features import conv_bn_relu
from pura.models.tokens import Tokens


class CrossBlock(nn.Module):
    """A transformer block in which some tokens attend to others, with one head and no projections before it."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.scale = (width // heads) ** -0.5
        self.norm1 = layer_norm(width)
        self.proj = nn.Linear(width, width)
        self.norm2 = layer_norm(width)
        self.mlp = Mlp(width, 4 * width)

    def forward(self, tokens: Tensor, context: Tensor) -> Tensor:
        query = self.norm1(tokens)[:, None]
        memory = self.norm1(context)[:, None]
        attended = functional.scaled_dot_product_attention(query, memory, memory, scale=self.scale)[:, 0]
        # The published weights were trained with the result transposed, and then read in the old shape.
        tokens = tokens + self.proj(attended.mT.reshape(tokens.shape))
        return tokens + self.mlp(self.norm2(tokens))


class Bridge(nn.Module):
    """The fused template gathers from one search region and hands on to the other. Then it updates the templates."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.fuse_templates = nn.Sequential(nn.Linear(2 * width, width), nn.LayerNorm(width), nn.GELU())
        self.from_thermal = CrossBlock(width, heads)
        self.to_visible = CrossBlock(width, heads)
        self.from_visible = CrossBlock(width, heads)
        self.to_thermal = CrossBlock(width, heads)
        self.to_visible_template = CrossBlock(width, heads)
        self.to_thermal_template = CrossBlock(width, heads)

    def forward(self, tokens: Tokens) -> Tokens:
        visible_template, thermal_template = tokens.template.unbind(1)
        visible, thermal = tokens.search.unbind(1)
        medium = self.fuse_templates(torch.cat([visible_template, thermal_template], 2))
        medium = self.from_thermal(medium, thermal)
        new_visible = self.to_visible(visible, medium)
        medium = self.from_visible(medium, visible)
        new_thermal = self.to_thermal(thermal, medium)
        visible_template = self.to_visible_template(visible_template, medium)
        thermal_template = self.to_thermal_template(thermal_template, medium)
        return tokens.replace(
            template=torch.stack([visible_template, thermal_template], 1),
            search=torch.stack([new_visible, new_thermal], 1),
        )


class TbsiEncoder(SeparateStreamsVit):
    """Both streams pass the ViT, with bridges between them. A convolution fuses their maps.

    Attributes:
        bridge_after: The blocks that a bridge follows.
    """

    bridge_after: tuple[int, ...] = (3, 6, 9)

    published_names = (
        (r"^tbsi_fuse_search", "encoder.fusion"),
        (r"^encoder\.backbone\.tbsi_layers", "encoder.bridges"),
        (r"t_fusion", "fuse_templates"),
        (r"ca_s2t_i2f", "from_thermal"),
        (r"ca_t2s_f2v", "to_visible"),
        (r"ca_s2t_v2f", "from_visible"),
        (r"ca_t2s_f2i", "to_thermal"),
        (r"ca_t2t_f2v", "to_visible_template"),
        (r"ca_t2t_f2i", "to_thermal_template"),
        (r"attn_reshape\.", ""),
    )

    def __init__(self, config: Model) -> None:
        super().__init__(config)
        self.bridges = nn.ModuleList(Bridge(config.width, config.heads) for _ in self.bridge_after)
        self.fusion = conv_bn_relu(2 * config.width, config.width)

    def block(self, index: int, tokens: Tokens) -> Tokens:
        tokens = super().block(index, tokens)
        if index in self.bridge_after:
            return self.bridges[self.bridge_after.index(index)](tokens)
        return tokens

    def fuse(self, maps: Tensor) -> Tensor:
        return self.fusion(side_by_side(maps))
