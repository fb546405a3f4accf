"""The ViT that every transformer tracker here builds on, with a hook around each block."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from timm.layers import PatchEmbed, resample_abs_pos_embed
from timm.models.vision_transformer import Block
from torch import Tensor, nn
from torch.nn import functional

from pura.config import Model
from pura.models.features import Encoder, Features, Template, split_modalities
from pura.models.pretrained_vit import load_vit
from pura.models.tokens import Tokens, as_map

POSITION_EMBEDDINGS = ("pos_embed_z", "pos_embed_x")
layer_norm: Any = partial(nn.LayerNorm, eps=1e-6)


class VitBlock(Block):
    """timm's block, whose layers an encoder runs in its own way. torch's hooks on it still see what goes in and out."""

    def forward(self, x: Tensor, run: Callable[[Tensor], Tensor] | None = None) -> Tensor:  # type: ignore[override]
        return run(x) if run else super().forward(x)

    @property
    def is_hooked(self) -> bool:
        return bool(self._forward_hooks or self._forward_pre_hooks)


class VitBackbone(nn.Module):
    """The layers of a plain ViT, with one position embedding for templates and one for search regions."""

    def __init__(self, config: Model) -> None:
        super().__init__()
        width = config.width
        self.patch_embed: nn.Module = PatchEmbed(None, config.patch_size, embed_dim=width)
        self.pos_embed_z = _positions(config.template_size // config.patch_size, width)
        self.pos_embed_x = _positions(config.search_size // config.patch_size, width)
        self.registers = nn.Parameter(torch.zeros(1, config.registers, width)) if config.registers else None
        scale = 1.0 if config.layer_scale else None
        self.blocks: Any = nn.ModuleList(
            VitBlock(width, config.heads, qkv_bias=True, init_values=scale, drop_path=rate, norm_layer=layer_norm)
            for rate in torch.linspace(0, config.drop_path, config.depth, device="cpu").tolist()
        )
        self.norm = layer_norm(width)


class VitBase(Encoder):
    """A ViT over the crops of all streams. A subclass overrides the steps that it changes.

    In order, they are `patches`, `tokens_of`, `start`, a `block` for each of timm's blocks, and `fuse`. A `block`
    consists of `attend` and `feed_forward`.

    Attributes:
        backbone: The ViT's `patch_embed`, `pos_embed_z`, `pos_embed_x`, `blocks` and final `norm`.
        search_cells: The number of tokens in one stream's whole search crop.
    """

    backbone: VitBackbone
    timm_family: str | None = ""

    def __init__(self, config: Model) -> None:
        super().__init__(config)
        self.stride = config.patch_size
        self.search_cells = (config.search_size // config.patch_size) ** 2
        self.backbone = VitBackbone(config)
        self._plain_keys = set(self.backbone.state_dict())

    def patches(self, crop: Tensor) -> Tensor:
        """Embeds a B × 3·streams × H × W crop as B × streams × cells × width tokens, without their positions."""
        streams = crop.shape[1] // 3
        return self.backbone.patch_embed(split_modalities(crop)).unflatten(0, (-1, streams))

    def tokens_of(self, first: Template, online: Template, search: Tensor) -> Tokens:
        """Chooses the crops and streams that pass the ViT. `search` is the normalised search crop."""
        return Tokens(first.tokens, self.patches(search), online.tokens)

    def start(self, tokens: Tokens) -> Tokens:
        """Adds the position embeddings and any register tokens, before the first block."""
        backbone = self.backbone
        return tokens.replace(
            template=tokens.template + backbone.pos_embed_z,
            search=tokens.search + backbone.pos_embed_x,
            online=None if tokens.online is None else tokens.online + backbone.pos_embed_z,
            registers=None if backbone.registers is None else backbone.registers.expand(len(tokens.search), -1, -1),
        )

    def block(self, index: int, tokens: Tokens) -> Tokens:
        """Runs the block `index`, counted from 0. Override it to work on the tokens before or after."""
        block = self.backbone.blocks[index]
        if not block.is_hooked:
            return self.feed_forward(index, self.attend(index, tokens))

        def run(sequence: Tensor) -> Tensor:
            nonlocal tokens
            tokens = self.feed_forward(index, self.attend(index, _from_sequence(sequence, tokens)))
            return _as_sequence(tokens)

        output = block(_as_sequence(tokens), run)
        return _from_sequence(output, tokens)

    def attend(self, index: int, tokens: Tokens) -> Tokens:
        """Runs a block's attention over all streams at once. Their online templates do not see each other.

        Nothing reads the online templates after the last block, so that one leaves them as they are.
        """
        block = self.backbone.blocks[index]
        sequence = _as_sequence(tokens)
        query, key, value = queries_keys_values(block, sequence)
        if self._is_last(index):
            read = tokens.replace(online=None)
            count = sum(math.prod(part.shape[1:-1]) for part in _parts_of(read).values())
            attended = functional.scaled_dot_product_attention(query[:, :, :count], key, value)
            read = _from_sequence(sequence[:, :count] + attention_output(block, attended), read)
            return read.replace(online=tokens.online)
        if tokens.online is None or tokens.online.shape[1] == 1:
            attended = functional.scaled_dot_product_attention(query, key, value)
        else:
            attended = _attend_apart(query, key, value, online_cells=tokens.online.shape[2])
        return _from_sequence(sequence + attention_output(block, attended), tokens)

    def feed_forward(self, index: int, tokens: Tokens) -> Tokens:
        """Runs a block's MLP."""
        block = self.backbone.blocks[index]
        fed = tokens.replace(online=None) if self._is_last(index) else tokens
        sequence = _as_sequence(fed)
        sequence = sequence + block.drop_path2(block.ls2(block.mlp(block.norm2(sequence))))
        fed = _from_sequence(sequence, fed)
        return fed.replace(online=tokens.online) if self._is_last(index) else fed

    def _is_last(self, index: int) -> bool:
        return index == len(self.backbone.blocks) - 1

    def fuse(self, maps: Tensor) -> Tensor:
        """Joins the B × streams × H × W × width search maps into the box head's B × width × H × W. This one sums."""
        return maps.sum(1).permute(0, 3, 1, 2)

    def embed(self, crop: Tensor, size: Tensor) -> Template:
        return Template(self.patches(crop), size)

    def forward(self, first: Template, online: Template, search: Tensor) -> Features:
        templates, maps = self.encode(first, online, search)
        return Features(self.fuse(maps), maps, templates, None)

    def encode(self, first: Template, online: Template, search: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the template, B × streams × cells × width, and the search maps, B × streams × H × W × width."""
        tokens = self.start(self.tokens_of(first, online, search))
        for index in range(len(self.backbone.blocks)):
            tokens = self.block(index, tokens)
        tokens = tokens.replace(search=self.backbone.norm(tokens.search))
        return self.backbone.norm(tokens.template), as_map(tokens.whole_search(self.search_cells))

    def pretrained_keys(self) -> set[str]:
        return self._plain_keys & super().pretrained_keys()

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


def queries_keys_values(block: Any, sequence: Tensor) -> tuple[Tensor, ...]:
    """Projects B × N × width tokens for a block's attention. Each result is B × heads × N × channels."""
    return split_heads(block.attn.qkv(block.norm1(sequence)), block.attn.num_heads)


def split_heads(projected: Tensor, heads: int) -> tuple[Tensor, ...]:
    """Cuts the B × N × 3·width output of a block's `qkv` into queries, keys and values."""
    return projected.unflatten(2, (3, heads, -1)).permute(2, 0, 3, 1, 4).unbind(0)


def attention_output(block: Any, attended: Tensor) -> Tensor:
    """Turns the B × heads × N × channels result of a block's attention into what is added to the tokens."""
    return block.drop_path1(block.ls1(block.attn.proj(attended.transpose(1, 2).flatten(2))))


def resized_positions(positions: Tensor, cells: int) -> Tensor:
    """A 1 × N × width position embedding, resized bicubically to a square grid of `cells`."""
    side = math.isqrt(cells)
    return resample_abs_pos_embed(positions.float(), [side, side], num_prefix_tokens=0, antialias=False)


def _positions(side: int, width: int) -> nn.Parameter:
    return nn.Parameter(nn.init.trunc_normal_(torch.empty(1, side**2, width), std=0.02))


def _parts_of(tokens: Tokens) -> dict[str, Tensor]:
    """The tensors that pass a block, in the order of the sequence."""
    parts = {name: getattr(tokens, name) for name in ("registers", "template", "search", "online")}
    return {name: part for name, part in parts.items() if part is not None}


def _as_sequence(tokens: Tokens) -> Tensor:
    return torch.cat([part.flatten(1, -2) for part in _parts_of(tokens).values()], 1)


def _from_sequence(sequence: Tensor, like: Tokens) -> Tokens:
    shapes = {name: part.shape[1:-1] for name, part in _parts_of(like).items()}
    pieces = sequence.split([math.prod(shape) for shape in shapes.values()], 1)
    parts = {name: piece.unflatten(1, shape) for (name, shape), piece in zip(shapes.items(), pieces, strict=True)}
    return like.replace(**parts)


def _attend_apart(query: Tensor, key: Tensor, value: Tensor, online_cells: int) -> Tensor:
    """Attention over a sequence that ends in the visible and the thermal online template, which stay apart.

    Three unmasked calls stand for the mask: a mask rules out the fastest attention kernels.
    """
    attention = functional.scaled_dot_product_attention
    shared = query.shape[2] - 2 * online_cells
    middle = shared + online_cells

    def without_visible(seen: Tensor) -> Tensor:
        return torch.cat([seen[:, :, :shared], seen[:, :, middle:]], 2)

    parts = [
        attention(query[:, :, :shared], key, value),
        attention(query[:, :, shared:middle], key[:, :, :middle], value[:, :, :middle]),
        attention(query[:, :, middle:], without_visible(key), without_visible(value)),
    ]
    # Joined in this layout, the heads can be flattened without a second copy.
    return torch.cat([part.transpose(1, 2) for part in parts], 1).transpose(1, 2)
