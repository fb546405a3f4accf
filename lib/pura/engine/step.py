"""All tensor work of one frame, with static shapes and no host reads, so that it can be captured or exported."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from pura.models.box_head import BoxMaps, at_highest
from pura.models.features import Features, Template
from pura.models.network import Network
from pura.models.normalize import Normalize


class Located(NamedTuple):
    """What `Locator` returns."""

    logits: Tensor
    maps: BoxMaps
    features: Features


class Locator(nn.Module):
    """The encoder and the box head as a method expects a module: its input first, and `logits` in its output."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.encoder = network.encoder
        self.box_head = network.box_head
        self.training = False

    def forward(self, search: Tensor, first: Template, online: Template) -> Located:
        features = self.encoder(first, online, search)
        maps = self.box_head(features.fused, features.size_prior)
        return Located(maps.logits, maps, features)


class FrameStep(nn.Module):
    """A network with its input normalisation and its choice of a box."""

    hann: Tensor

    def __init__(self, network: Network, cautious: bool) -> None:
        super().__init__()
        self.network = network
        self.locator = Locator(network)
        self.normalize = Normalize(network.config)
        self.cautious = cautious
        hann = torch.hann_window(network.map_side + 2, periodic=False)[1:-1]
        self.register_buffer("hann", torch.outer(hann, hann), persistent=False)

    def embed(self, crop: Tensor, size: Tensor) -> Tensor:
        return self.network.encoder.embed(self.normalize(crop), size).tokens

    def templates(self, tokens: Tensor, sizes: Tensor) -> tuple[Template, Template]:
        count = tokens.shape[0] // 2
        return Template(tokens[:count], sizes[:count]), Template(tokens[count:], sizes[count:])

    def forward(self, tokens: Tensor, sizes: Tensor, search: Tensor, window: Tensor) -> Tensor:
        """`tokens` and `sizes` hold each search crop's first template, and then each one's online template.

        Returns the box (cx, cy, w, h relative to the crop), the score map's value there, and the score heads' answers.
        """
        _, maps, features = self.locator(self.normalize(search), *self.templates(tokens, sizes))
        score = maps.score
        boxes = maps.boxes()
        window = window.view(-1, 1, 1, 1)
        windowed = score * (1 - window + window * self.hann)
        # Published trackers without score heads take the windowed score for their confidence.
        peaks = score if self.cautious or self.network.score_heads else windowed
        chosen = at_highest(torch.cat([boxes, peaks.flatten(1)[..., None]], 2), windowed)
        if self.cautious:
            asked = _consensus(boxes, score.flatten(1), chosen[:, :4], self.network.map_side)
            chosen = torch.cat([asked, chosen[:, 4:]], 1)
        else:
            asked = at_highest(boxes, score)
        if not self.network.score_heads:
            return torch.cat([chosen, chosen[:, 4:].expand(-1, search.shape[3] // 3)], 1)
        logits = self.network.score(features, asked)
        return torch.cat([chosen, logits.to(torch.promote_types(logits.dtype, torch.float32)).sigmoid().float()], 1)


def _consensus(boxes: Tensor, score: Tensor, chosen: Tensor, side: int) -> Tensor:
    """The mean, by score, of the cells' boxes that are centred within a cell of the chosen one. It jitters less."""
    weight = score * ((boxes[..., :2] - chosen[:, None, :2]).abs().amax(2) < 1 / side)
    return (weight.square()[..., None] * boxes).sum(1) / weight.square().sum(1, keepdim=True)
