"""Explicit matching of a template's cells with the search crop's, which learns from little data."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

MATCH_CHANNELS = 96
MATCH_MAPS = 17


class Matcher(nn.Module):
    """Maps that tell, for each search cell, how a template fits there and where its centre would lie."""

    position: Tensor
    shifted_cells: Tensor

    def __init__(self, template_side: int, search_side: int) -> None:
        super().__init__()
        self.template_side, self.search_side = template_side, search_side
        self.foreground = nn.Linear(MATCH_CHANNELS, 1)
        self.log_sharpness = nn.Parameter(torch.tensor([8.0, 20.0, 15.0]).log())
        position = _grid(template_side) - template_side // 2
        self.register_buffer("position", position.float(), persistent=False)
        # For template cell t and centre c, the search cell c + position(t), or one past the end if outside.
        x, y = _grid(search_side)[:, None] + position[:, :, None]
        inside = (x >= 0) & (x < search_side) & (y >= 0) & (y < search_side)
        self.register_buffer(
            "shifted_cells", torch.where(inside, y * search_side + x, search_side**2), persistent=False
        )

    def forward(self, tokens: Tensor, sizes: Tensor, search: Tensor) -> Tensor:
        """From N × templates × cells × channels tokens and N × channels × cells features, to N × maps × cells."""
        words = tokens[..., :MATCH_CHANNELS]
        cosine = (words.flatten(1, 2) @ search).view(-1, words.shape[2], search.shape[2])
        mask, weights = self._template_weights(words.flatten(0, 1), sizes.flatten(0, 1))
        soft, sharp, voting = self.log_sharpness.exp().unbind()

        correlation = weights @ self._aligned(cosine)
        below_best = correlation[:, :1] - correlation[:, :1].amax(2, keepdim=True)
        # Each template cell has one vote, so look-alikes compete and a half-hidden target still wins.
        votes = weights[:, :1] @ self._aligned(functional.softmax(voting * cosine, 2))
        carried = torch.cat([mask[:, None], self.position.expand(mask.shape[0], -1, -1)], 1)
        nearest = [carried @ functional.softmax(sharpness * cosine, 1) for sharpness in (soft, sharp)]
        maps = torch.cat([correlation, below_best, (votes + 1e-4).sqrt(), *nearest, cosine.amax(1, keepdim=True)], 1)
        return maps.view(len(search), -1, search.shape[2])

    def _aligned(self, volume: Tensor) -> Tensor:
        return functional.pad(volume, (0, 1)).gather(2, self.shifted_cells.expand(volume.shape[0], -1, -1))

    def _template_weights(self, tokens: Tensor, size: Tensor) -> tuple[Tensor, Tensor]:
        """The fraction of each cell inside the box, and 8 weightings of the cells that each sum to 1."""
        half = size[..., None] * self.template_side / 2
        mask = (half - self.position.abs() + 0.5).clamp(0, 1).prod(1)
        right, lower = (self.position + 0.5).clamp(0, 1).unbind()
        central = torch.exp(-(self.position / half.clamp_min(0.5)).square().sum(1) * 2)
        learned = mask * torch.sigmoid(math.sqrt(MATCH_CHANNELS) * self.foreground(tokens)[..., 0])
        halves = [mask * side for side in (right, 1 - right, lower, 1 - lower)]
        weights = torch.stack([learned, mask, central, 1 - mask, *halves], 1)
        return mask, weights / (weights.sum(2, keepdim=True) + 1e-4)


def _grid(side: int) -> Tensor:
    """x and y of every cell: 2 × side²."""
    return torch.stack(torch.meshgrid(torch.arange(side), torch.arange(side), indexing="xy")).flatten(1)
