"""The paper's encoder: one ViT over both modalities' templates and search regions."""

import math

import torch
from torch import Tensor

from pura.config import Model
from pura.models.encoders.vit_base import VitBase, split_heads
from pura.models.features import conv_bn_relu


class VitEncoder(VitBase):
    """The encoder of `vitb_256`. All crops of both streams attend to each other, and a convolution fuses them."""

    published_names = ((r"^tbsi_fuse_search\.", "encoder.fusion."), (r"^cls_fuse_(search|template)\..*", ""))

    def __init__(self, config: Model) -> None:
        super().__init__(config)
        self.fusion = conv_bn_relu(2 * config.width, config.width)

    def fuse(self, maps: Tensor) -> Tensor:
        return self.fusion(side_by_side(maps))

    def attention_to_search(self, projections: list[Tensor], sizes: Tensor) -> Tensor:
        """The attention from the target's cells in the first template to the search cells: streams × H × W.

        It is the mean over blocks, heads and those cells.

        Args:
            projections: The output of each block's `attn.qkv` for one sample, 1 × N × 3·width.
            sizes: streams × 2, the target's width and height as fractions of the template.
        """
        cells = self.backbone.pos_embed_z.shape[1]
        registers = 0 if self.backbone.registers is None else self.backbone.registers.shape[1]
        streams = len(sizes)
        indices = torch.arange(streams * (cells + self.search_cells), device=sizes.device) + registers
        template, search = (part.view(streams, -1) for part in indices.tensor_split([streams * cells]))
        on_target = template[:, _cells_on_target(sizes[0], math.isqrt(cells))].flatten()
        maps = []
        for block, projected in zip(self.backbone.blocks, projections, strict=True):
            query, key, _ = split_heads(projected.float(), block.attn.num_heads)
            attention = (query[0, :, on_target] @ key[0].mT * block.attn.scale).softmax(-1)
            maps.append(attention.mean((0, 1))[search])
        return torch.stack(maps).mean(0).unflatten(1, (math.isqrt(self.search_cells), -1))


def side_by_side(maps: Tensor) -> Tensor:
    """Joins B × streams × H × W × width maps by channel, as B × 2·width × H × W. A lone stream stands twice."""
    return torch.cat([maps[:, 0], maps[:, -1]], -1).permute(0, 3, 1, 2)


def _cells_on_target(size: Tensor, side: int) -> Tensor:
    """Which of a template's side × side cells have their centre in the target's box. The middle ones always count."""
    from_middle = (torch.arange(side, device=size.device) - (side - 1) / 2).abs()
    columns, rows = from_middle <= (size[:, None] * side / 2).clamp_min(0.5)
    return (rows[:, None] & columns).flatten()
