"""Stage 2: binary cross-entropy on the score heads, with all else frozen."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from pura_train.actors.base import Actor, Outcome
from pura_train.data.sampler import Sample


class ScoreActor(Actor):
    """The actor of stage 2, which scores the true box and one beside it in each sample."""

    def trained_parameters(self) -> dict[str, nn.Parameter]:
        named = self.network.score_heads.named_parameters("score_heads")
        return {name: value for name, value in named if value.requires_grad}

    def train(self, mode: bool = True) -> "ScoreActor":
        super().train(False)
        self.network.score_heads.train(mode)
        return self

    def forward(self, batch: Sample) -> Outcome:
        with torch.no_grad():
            maps, features = self.predict(batch)
        # Where the target is absent, ask about the box that the tracker would ask about.
        asked = torch.where(batch.seen.any(1, keepdim=True), batch.box, maps.best_box())
        beside = box_beside(batch.box)
        logits = torch.stack([self.network.score(features, boxes) for boxes in (asked, beside)]).float()
        truth = torch.stack([batch.seen, torch.zeros_like(batch.seen)]).float()
        # A half-hidden target is there, yet makes a poor template: it belongs between the two answers.
        target = truth * torch.where(batch.clear, 1, 0.6)[:, None]
        loss = functional.binary_cross_entropy_with_logits(logits, target, reduction="none").mean((0, 1)).sum()
        return Outcome(loss, _measures(logits.sigmoid(), truth), beside)


class OneBoxActor(ScoreActor):
    """The authors' stage 2: the sampler chooses a right or a wrong box, and the label is hard."""

    def forward(self, batch: Sample) -> Outcome:
        with torch.no_grad():
            _, features = self.predict(batch)
        logits = self.network.score(features, batch.box).float()
        truth = batch.seen.float()
        loss = functional.binary_cross_entropy_with_logits(logits, truth, reduction="none").mean(0).sum()
        return Outcome(loss, _measures(logits.sigmoid(), truth), batch.box)


def _measures(score: Tensor, truth: Tensor) -> dict[str, Tensor]:
    return {
        "accuracy": ((score > 0.5) == truth).float().mean(),
        "positive": (score * truth).sum() / truth.sum().clamp_min(1),
        "negative": (score * (1 - truth)).sum() / (1 - truth).sum().clamp_min(1),
    }


def box_beside(boxes: Tensor) -> Tensor:
    """A box of the same size above, below, left or right, on a side where its centre stays in the crop."""
    directions = boxes.new_tensor([[1, 0], [-1, 0], [0, 1], [0, -1]])
    centers = boxes[:, None, :2] + directions * boxes[:, None, 2:]
    inside = ((centers > 0) & (centers < 1)).all(2)
    choice = (inside + torch.rand(inside.shape, device=boxes.device)).argmax(1)
    return torch.cat([centers[torch.arange(len(boxes)), choice], boxes[:, 2:]], 1)
