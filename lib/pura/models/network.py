"""An encoder, the box head and a score head for each modality."""

import torch
from torch import Tensor, nn

from pura.config import Model
from pura.models.box_head import BoxHead, BoxMaps, to_corners
from pura.models.encoders.registry import ENCODERS
from pura.models.features import Features, Template
from pura.models.score_head import ScoreHead


class Network(nn.Module):
    """The whole tracker's network. It takes two templates and a normalised B × 6 × S × S search crop."""

    def __init__(self, config: Model) -> None:
        super().__init__()
        self.config = config
        self.encoder = ENCODERS.named(config.encoder)(config)
        self.box_head = BoxHead(config.width, config.head_widths)
        streams = 2 if self.encoder.has_score_heads else 0
        self.score_heads = nn.ModuleList(ScoreHead(config.width, config.heads) for _ in range(streams))
        self.to(memory_format=torch.channels_last)

    @property
    def map_side(self) -> int:
        return self.config.search_size // self.encoder.stride

    def forward(self, first: Template, online: Template, search: Tensor) -> tuple[BoxMaps, Features]:
        features = self.encoder(first, online, search)
        return self.box_head(features.fused, features.size_prior), features

    def score(self, features: Features, boxes: Tensor) -> Tensor:
        """Logits, B × streams, that each modality sees the target in `boxes` (cx, cy, w, h relative to the crop)."""
        corners = to_corners(boxes)
        streams = zip(self.score_heads, features.search.unbind(1), features.template.unbind(1), strict=False)
        logits = [head(search, template, corners) for head, search, template in streams]
        return torch.stack(logits, 1)
