"""The paper's encoder: one ViT over both modalities' templates and search regions."""

import math
from functools import partial
from typing import Any

import torch
from timm.layers import PatchEmbed, resample_abs_pos_embed
from timm.models.vision_transformer import Attention, Block
from torch import Tensor, nn
from torch.nn import functional

from pura.config import Model
from pura.models.features import Encoder, Features, Template, conv_bn_relu, split_modalities
from pura.models.pretrained_vit import load_vit

POSITION_EMBEDDINGS = ("pos_embed_z", "pos_embed_x")


class JointBlock(Block):
    """timm's transformer block, in which the streams' online templates do not see each other."""

    attn: Attention

    def forward(  # type: ignore[override]
        self, tokens: Tensor, template_cells: int, streams: int, keeps_online: bool
    ) -> Tensor:
        """The last `streams` × `template_cells` tokens are the online templates. The last block can drop them."""
        shared = tokens.shape[1] - streams * template_cells
        query, key, value = self.project(tokens)
        if not keeps_online:
            tokens = tokens[:, :shared]
            parts = [functional.scaled_dot_product_attention(query[:, :, :shared], key, value)]
        elif streams == 1:
            parts = [functional.scaled_dot_product_attention(query, key, value)]
        else:
            parts = _attend_apart(query, key, value, shared, template_cells)
        attended = torch.cat([part.transpose(1, 2) for part in parts], 1).flatten(2)
        tokens = tokens + self.drop_path1(self.ls1(self.attn.proj(attended)))
        return tokens + self.drop_path2(self.ls2(self.mlp(self.norm2(tokens))))

    def project(self, tokens: Tensor) -> tuple[Tensor, ...]:
        """The queries, keys and values of B × N × width tokens, each B × heads × N × channels."""
        projected = self.attn.qkv(self.norm1(tokens)).unflatten(2, (3, self.attn.num_heads, -1))
        return projected.permute(2, 0, 3, 1, 4).unbind(0)


class VitBackbone(nn.Module):
    """A plain ViT without a class token, with one position embedding for templates and one for search regions."""

    def __init__(self, config: Model) -> None:
        super().__init__()
        norm: Any = partial(nn.LayerNorm, eps=1e-6)
        self.patch_embed = PatchEmbed(None, config.patch_size, embed_dim=config.width)
        self.pos_embed_z = _positions(config.template_size // config.patch_size, config.width)
        self.pos_embed_x = _positions(config.search_size // config.patch_size, config.width)
        self.registers = nn.Parameter(torch.zeros(1, config.registers, config.width)) if config.registers else None
        scale = 1.0 if config.layer_scale else None
        self.blocks = nn.ModuleList(
            JointBlock(config.width, config.heads, qkv_bias=True, init_values=scale, drop_path=rate, norm_layer=norm)
            for rate in torch.linspace(0, config.drop_path, config.depth, device="cpu").tolist()
        )
        self.norm = norm(config.width)

    def forward(self, tokens: Tensor, template_cells: int, streams: int) -> Tensor:
        """Encodes B × N × width tokens that end in each stream's online template, and returns all but those."""
        if self.registers is not None:
            tokens = torch.cat([self.registers.expand(len(tokens), -1, -1), tokens], 1)
        for block in self.blocks:
            tokens = block(tokens, template_cells, streams, keeps_online=block is not self.blocks[-1])
        if self.registers is not None:
            tokens = tokens[:, self.registers.shape[1] :]
        return self.norm(tokens)


class VitEncoder(Encoder):
    """The backbone over all crops of both streams, and a convolution that fuses their search regions."""

    backbone: VitBackbone
    timm_family = ""

    def __init__(self, config: Model) -> None:
        super().__init__(config)
        self.stride = config.patch_size
        self.backbone = VitBackbone(config)
        self.fusion = conv_bn_relu(2 * config.width, config.width)

    def timm_weights(self, name: str) -> dict[str, Tensor]:
        """The weights of a public ViT's first `model.depth` blocks.

        Its class token is kept only beside register tokens: the paper's tracker has none.
        """
        vit: Any = load_vit(name, "--init")
        vit.blocks = vit.blocks[: len(self.backbone.blocks)]
        weights = vit.state_dict()
        patches = vit.patch_embed.num_patches
        prefix = [weights.pop(key) for key in ("cls_token", "reg_token") if key in weights]
        first, positions = weights.pop("pos_embed").tensor_split([-patches], 1)
        if vit.num_reg_tokens:
            weights["registers"] = torch.cat(prefix, 1) + (first if first.numel() else 0)
        for key in POSITION_EMBEDDINGS:
            weights[key] = resized_positions(positions, self.backbone.get_parameter(key).shape[1])
        return {key.replace("fc_norm", "norm"): value for key, value in weights.items()}

    def embed(self, crop: Tensor, size: Tensor) -> Template:
        return Template(self.patches(crop) + self.backbone.pos_embed_z, size)

    def forward(self, first: Template, online: Template, search: Tensor) -> Features:
        templates, maps = self.encode(first.tokens, online.tokens, search)
        return Features(self.fuse(*maps.unbind(1)), maps, templates, None)

    def patches(self, crop: Tensor) -> Tensor:
        """Embeds a B × 3·streams × H × W crop as B × streams × cells × width tokens."""
        streams = crop.shape[1] // 3
        return self.backbone.patch_embed(split_modalities(crop)).unflatten(0, (-1, streams))

    def encode(self, first: Tensor, online: Tensor, search: Tensor) -> tuple[Tensor, Tensor]:
        """Runs the backbone on both templates' tokens and a search crop.

        Returns the first template, B × streams × cells × width, and the search maps, B × streams × H × W × width.
        """
        streams, cells = first.shape[1:3]
        side = search.shape[-1] // self.stride
        by_stream = torch.cat([first, self.patches(search) + self.backbone.pos_embed_x], 2)
        tokens = torch.cat([by_stream.flatten(1, 2), online.flatten(1, 2)], 1)
        encoded = self.backbone(tokens, cells, streams).unflatten(1, (streams, -1))
        return encoded[:, :, :cells], encoded[:, :, cells:].unflatten(2, (side, side))

    def attention_to_search(self, block_inputs: list[Tensor], sizes: Tensor) -> Tensor:
        """The attention from the target's cells in the first template to the search cells: streams × H × W.

        It is the mean over blocks, heads and those cells.

        Args:
            block_inputs: The N × width tokens of one sample that each block was given.
            sizes: streams × 2, the target's width and height as fractions of the template.
        """
        cells = self.backbone.pos_embed_z.shape[1]
        search_cells = self.backbone.pos_embed_x.shape[1]
        registers = 0 if self.backbone.registers is None else self.backbone.registers.shape[1]
        streams = len(sizes)
        indices = torch.arange(streams * (cells + search_cells), device=sizes.device).view(streams, -1) + registers
        template, search = indices.split([cells, search_cells], 1)
        on_target = template[:, _cells_on_target(sizes[0], math.isqrt(cells))].flatten()
        maps = []
        for block, tokens in zip(self.backbone.blocks, block_inputs, strict=True):
            assert isinstance(block, JointBlock)
            query, key, _ = block.project(tokens[None].float())
            attention = (query[0, :, on_target] @ key[0].mT * block.attn.scale).softmax(-1)
            maps.append(attention.mean((0, 1))[search])
        return torch.stack(maps).mean(0).unflatten(1, (math.isqrt(search_cells), -1))

    def fuse(self, visible: Tensor, thermal: Tensor) -> Tensor:
        """Joins two B × H × W × width maps into one of B × width × H × W."""
        return self.fusion(torch.cat([visible, thermal], -1).permute(0, 3, 1, 2))


def resized_positions(positions: Tensor, cells: int) -> Tensor:
    """A 1 × N × width position embedding, resized bicubically to a square grid of `cells`."""
    side = math.isqrt(cells)
    return resample_abs_pos_embed(positions.float(), [side, side], num_prefix_tokens=0, antialias=False)


def _cells_on_target(size: Tensor, side: int) -> Tensor:
    """Which of a template's side × side cells have their centre in the target's box. The middle ones always count."""
    from_middle = (torch.arange(side, device=size.device) - (side - 1) / 2).abs()
    columns, rows = from_middle <= (size[:, None] * side / 2).clamp_min(0.5)
    return (rows[:, None] & columns).flatten()


def _positions(side: int, width: int) -> nn.Parameter:
    return nn.Parameter(nn.init.trunc_normal_(torch.empty(1, side**2, width), std=0.02))


def _attend_apart(query: Tensor, key: Tensor, value: Tensor, shared: int, cells: int) -> list[Tensor]:
    """The attention of the `shared` tokens, of the visible online template, and of the thermal one.

    Three unmasked calls stand for the mask: a mask rules out the fastest attention kernels.
    """
    attention = functional.scaled_dot_product_attention
    middle = shared + cells

    def without_visible(seen: Tensor) -> Tensor:
        return torch.cat([seen[:, :, :shared], seen[:, :, middle:]], 2)

    return [
        attention(query[:, :, :shared], key, value),
        attention(query[:, :, shared:middle], key[:, :, :middle], value[:, :, :middle]),
        attention(query[:, :, middle:], without_visible(key), without_visible(value)),
    ]
