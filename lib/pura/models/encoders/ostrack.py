"""OSTrack (Ye et al., ECCV 2022), and the ViT of the RGB-T trackers that grew from it."""

import math
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from pura.config import Model
from pura.models.encoders.vit_base import VitBase, attention_output, queries_keys_values
from pura.models.features import Template
from pura.models.tokens import Tokens


class SeparateStreamsVit(VitBase):
    """A ViT with one template, in which each stream attends only to itself. The streams share its weights.

    Attributes:
        eliminate_at: The blocks whose attention is followed by candidate elimination: the search tokens to which
            the template's centre attends least are dropped.
        keep_ratio: The fraction of the search tokens that each of those blocks keeps.
        elimination_epochs: In training, the fraction falls from 1 to `keep_ratio` between these two epochs.
    """

    eliminate_at: tuple[int, ...] = ()
    keep_ratio: Annotated[float, Field(gt=0, le=1)] = 0.7
    elimination_epochs: tuple[int, int] = (0, 0)

    has_score_heads = False

    def __init__(self, config: Model) -> None:
        super().__init__(config)
        self._ratio_in_training = self.keep_ratio

    def begin_epoch(self, epoch: int) -> None:
        first, last = self.elimination_epochs
        progress = 1 if epoch >= last else max(epoch - first, 0) / max(last - first, 1)
        self._ratio_in_training = self.keep_ratio + (1 - self.keep_ratio) * (1 + math.cos(math.pi * progress)) / 2

    def tokens_of(self, first: Template, online: Template, search: Tensor) -> Tokens:
        return Tokens(first.tokens, self.patches(search))

    def attend(self, index: int, tokens: Tokens) -> Tokens:
        block = self.backbone.blocks[index]
        joined = tokens.joined()
        query, key, value = queries_keys_values(block, joined.flatten(0, 1))
        attended = attention_output(block, functional.scaled_dot_product_attention(query, key, value))
        tokens = tokens.with_joined(joined + attended.view_as(joined))
        return self._eliminate(tokens, query, key) if index in self.eliminate_at else tokens

    def _eliminate(self, tokens: Tokens, query: Tensor, key: Tensor) -> Tokens:
        batch, streams, template_cells, _ = tokens.template.shape
        side = math.isqrt(template_cells)
        middle = (side - 1) // 2
        from_center = query[:, :, middle * side + middle, None].float()
        attention = (from_center @ key.float().mT / math.sqrt(key.shape[3])).softmax(3)
        to_search = attention[:, :, 0, template_cells:].mean(1).view(batch, streams, -1)
        ratio = self._ratio_in_training if self.training else self.keep_ratio
        best = to_search.topk(math.ceil(ratio * to_search.shape[2])).indices
        search = tokens.search.gather(2, best[..., None].expand(-1, -1, -1, tokens.search.shape[3]))
        return tokens.replace(search=search, kept=best if tokens.kept is None else torch.gather(tokens.kept, 2, best))


class OSTrackEncoder(SeparateStreamsVit):
    """OSTrack's encoder. It sees the visible stream alone."""

    def tokens_of(self, first: Template, online: Template, search: Tensor) -> Tokens:
        return Tokens(first.tokens[:, :1], self.patches(search[:, :3]))
