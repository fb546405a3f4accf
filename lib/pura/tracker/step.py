"""All tensor work of one frame, with static shapes and no host reads, so that it can be captured or exported."""

import torch
from torch import Tensor, nn

from pura.models.box_head import at_highest
from pura.models.features import Features, Template
from pura.models.network import Network
from pura.models.normalize import Normalize


class FrameStep(nn.Module):
    hann: Tensor

    def __init__(self, network: Network, cautious: bool) -> None:
        super().__init__()
        self.network, self.normalize, self.cautious = network, Normalize(), cautious
        hann = torch.hann_window(network.map_side + 2, periodic=False)[1:-1]
        self.register_buffer("hann", torch.outer(hann, hann), persistent=False)

    def embed(self, crop: Tensor, size: Tensor) -> Tensor:
        return self.network.encoder.embed(self.normalize(crop), size).tokens

    def encode(self, tokens: Tensor, sizes: Tensor, search: Tensor) -> Features:
        count = search.shape[0]
        first, online = (Template(tokens[row : row + count], sizes[row : row + count]) for row in (0, count))
        return self.network.encoder(first, online, self.normalize(search))

    def forward(self, tokens: Tensor, sizes: Tensor, search: Tensor, window: Tensor) -> Tensor:
        return self.batch(tokens, sizes, search, window)[0]

    def batch(self, tokens: Tensor, sizes: Tensor, search: Tensor, window: Tensor) -> Tensor:
        """`tokens` and `sizes` hold each search crop's first template, and then each one's online template.

        Returns the box (cx, cy, w, h relative to the crop), the score map's value there, and the score heads' answers.
        """
        features = self.encode(tokens, sizes, search)
        maps = self.network.box_head(features.fused, features.size_prior)
        score, boxes = maps.score, maps.boxes()
        chosen = at_highest(
            torch.cat([boxes, score.flatten(1)[..., None]], 2), score * (1 - window + window * self.hann)
        )
        if self.cautious:
            asked = _consensus(boxes, score.flatten(1), chosen[:, :4], self.network.map_side)
            chosen = torch.cat([asked, chosen[:, 4:]], 1)
        else:
            asked = at_highest(boxes, score)
        answers = self.network.score(features, asked).float().sigmoid()
        return torch.cat([chosen, answers], 1)


def _consensus(boxes: Tensor, score: Tensor, chosen: Tensor, side: int) -> Tensor:
    """The mean, by score, of the cells' boxes that are centred within a cell of the chosen one. It jitters less."""
    weight = score * ((boxes[..., :2] - chosen[:, None, :2]).abs().amax(2) < 1 / side)
    return (weight.square()[..., None] * boxes).sum(1) / weight.square().sum(1, keepdim=True)
