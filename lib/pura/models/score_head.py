"""The score head, which says whether a box holds the target."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_POOLED_SIDE = 4


def precise_roi_pool(maps: Tensor, corners: Tensor, bins: int = _POOLED_SIDE) -> Tensor:
    """The exact mean of each bilinearly interpolated B × H × W × C map over a box's bins: B × bins² × C."""
    batch, height, width, channels = maps.shape
    rows = _bin_weights(corners[:, 1], corners[:, 3], bins, height).to(maps.dtype)
    columns = _bin_weights(corners[:, 0], corners[:, 2], bins, width).to(maps.dtype)
    strips = (rows @ maps.reshape(batch, height, -1)).reshape(batch, bins, width, channels)
    return (columns[:, None] @ strips).flatten(1, 2)


def _bin_weights(start: Tensor, stop: Tensor, bins: int, samples: int) -> Tensor:
    """The integral over each bin of the unit tent on each sample, divided by the bin's width."""
    bin_width = ((stop - start) / bins).clamp_min(1e-4)[:, None, None]
    edges = start[:, None, None] + bin_width * torch.arange(bins + 1, device=start.device)[:, None]
    distance = (edges - torch.arange(samples, device=start.device)).clamp(-1, 1)
    integral = distance - distance * distance.abs() / 2
    return (integral[:, 1:] - integral[:, :-1]) / bin_width


class Attend(nn.Module):
    """One round of attention from a single token, with no residual."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))
        self.norm = nn.LayerNorm(width)

    def forward(self, token: Tensor, memory: Tensor) -> Tensor:
        # With one query it is cheaper to project the query and the result than every key and value.
        # The key's bias shifts all of a head's logits alike, so the softmax ignores it.
        width = token.shape[-1]
        query = self.query(token).unflatten(-1, (self.heads, -1)).transpose(0, 1)
        probes = (query @ self.key.weight.unflatten(0, (self.heads, -1))).transpose(0, 1)
        # The published weights were trained with the whole width's scale, not a head's.
        attention = functional.softmax(probes @ memory.transpose(1, 2) * width**-0.5, -1)
        values = (attention @ memory).transpose(0, 1) @ self.value.weight.unflatten(0, (self.heads, -1)).transpose(1, 2)
        return self.norm(self.out(values.transpose(0, 1).flatten(1) + self.value.bias))


class ScoreHead(nn.Module):
    """A token that attends to the features in a box, and then to the template's."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.token = nn.Parameter(nn.init.trunc_normal_(torch.empty(1, 1, width), std=0.02))
        self.norm = nn.LayerNorm(width)
        self.rounds = nn.ModuleList(Attend(width, heads) for _ in range(2))
        for attend in self.rounds:
            attend.get_parameter("key.bias").requires_grad_(False)
        self.classify = nn.Sequential(
            nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1)
        )

    def forward(self, search: Tensor, template: Tensor, corners: Tensor) -> Tensor:
        """One logit for each box, given as corners in fractions of the search crop."""
        pooled = precise_roi_pool(search, corners * search.shape[1])
        token = self.norm(self.token[0]).expand(search.shape[0], -1)
        for attend, memory in zip(self.rounds, (pooled, template), strict=True):
            token = attend(token, memory)
        return self.classify(token)[:, 0]
