"""A ViT's tokens between two blocks, by stream and by crop."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor


@dataclass(frozen=True)
class Tokens:
    """The tokens that a ViT's hooks take and return. Along the axis of streams, visible comes before thermal.

    Attributes:
        template: B × streams × cells × width, row by row.
        search: B × streams × cells × width, row by row unless `kept` says otherwise.
        online: The online template's tokens, like `template`. It is None in a tracker with one template.
        registers: B × N × width, the tokens that belong to no crop. Most ViTs have none.
        kept: B × streams × cells, each search token's cell. It is None until a block has dropped some.
        carried: Anything that a hook hands on to a later one, such as a prompt.
    """

    template: Tensor
    search: Tensor
    online: Tensor | None = None
    registers: Tensor | None = None
    kept: Tensor | None = None
    carried: Any = None

    def replace(self, **fields: Any) -> "Tokens":
        """Returns a copy with these fields changed."""
        return dataclasses.replace(self, **fields)

    def joined(self) -> Tensor:
        """Returns each stream's crops in one sequence, B × streams × N × width."""
        return torch.cat(self._crops, 2)

    def with_joined(self, joined: Tensor) -> "Tokens":
        """Returns a copy whose crops are cut from a tensor in the layout of `joined()`."""
        template, search, *online = joined.split([crop.shape[2] for crop in self._crops], 2)
        return self.replace(template=template, search=search, online=online[0] if online else None)

    def whole_search(self, cells: int) -> Tensor:
        """Returns the search tokens of all `cells`, row by row. A dropped one is zero."""
        if self.kept is None:
            return self.search
        batch, streams, _, width = self.search.shape
        whole = self.search.new_zeros(batch, streams, cells, width)
        return whole.scatter(2, self.kept[..., None].expand_as(self.search), self.search)

    def only_kept(self, whole: Tensor) -> Tensor:
        """Picks, from B × streams × cells × channels values for all search cells, those of the kept tokens."""
        if self.kept is None:
            return whole
        return whole.gather(2, self.kept[..., None].expand(-1, -1, -1, whole.shape[3]))

    @property
    def _crops(self) -> list[Tensor]:
        return [crop for crop in (self.template, self.search, self.online) if crop is not None]


def as_map(tokens: Tensor) -> Tensor:
    """Turns ... × cells × width tokens of a square crop into a ... × H × W × width map."""
    side = math.isqrt(tokens.shape[-2])
    return tokens.unflatten(-2, (side, side))
