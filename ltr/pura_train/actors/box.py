"""Stage 1: focal + 2 GIoU + 5 L1 on everything but the score heads."""

import contextlib
from collections.abc import Iterator, Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import box_iou, generalized_box_iou_loss

from pura.config import Train
from pura.models.box_head import BoxMaps, to_corners
from pura.models.features import Features
from pura.models.network import Network
from pura_train.actors.base import Actor, Outcome
from pura_train.data.sampler import Sample

_MIN_OVERLAP = 0.7


class BoxActor(Actor):
    """The actor of stage 1. `dense_boxes` also trains the boxes of the cells around the peak.

    A subclass adds a loss by overriding `losses` or `feature_losses`. One that `loss_weights` does not name has the
    weight 1.
    """

    loss_weights: Mapping[str, float] = {"focal": 1, "giou": 2, "l1": 5}

    def __init__(self, network: Network, dense_boxes: bool = False, own_statistics: float = 0) -> None:
        super().__init__(network)
        self.dense_boxes, self.own_statistics = dense_boxes, own_statistics

    @classmethod
    def from_config(cls, network: Network, config: Train) -> "BoxActor":
        return cls(network, config.dense_boxes, config.own_statistics)

    def trained_parameters(self) -> dict[str, nn.Parameter]:
        named = self.network.named_parameters()
        return {name: value for name, value in named if value.requires_grad and not name.startswith("score_heads")}

    def forward(self, batch: Sample) -> Outcome:
        with self._some_on_own_statistics(batch.box):
            maps, features = self.predict(batch)
        losses = self.losses(maps, batch) | self.feature_losses(features, batch)
        loss = torch.stack([self.loss_weights.get(name, 1) * value for name, value in losses.items()]).sum()

        best = maps.best_box()
        present = batch.seen.any(1).float()
        overlaps = box_iou(to_corners(best), to_corners(batch.box).clamp(0, 1)).diagonal().nan_to_num()
        iou = (overlaps * present).sum() / present.sum().clamp_min(1)
        return Outcome(loss, losses | {"iou": iou}, best)

    def losses(self, maps: BoxMaps, batch: Sample) -> dict[str, Tensor]:
        """Each loss as a scalar, by its name in the logs. `batch.box` is B × 4: cx, cy, w, h in fractions."""
        side = maps.logits.shape[-1]
        present = batch.seen.any(1).float()
        focal = focal_loss(maps.score[:, 0], gaussian_target(batch.box, side) * present[:, None, None])

        if self.dense_boxes:
            # Nine cells a sample teach faster than one, and the tracker's peak is often a neighbour.
            predicted = maps.boxes()
            weight = _near_center(batch.box, side)
        else:
            predicted = maps.best_box()[:, None]
            weight = torch.ones_like(present)[:, None]
        weight = weight * present[:, None]
        weight = weight / weight.sum().clamp_min(1e-6)
        corners = to_corners(predicted)
        truth = to_corners(batch.box).clamp(0, 1)
        giou = (weight * generalized_box_iou_loss(corners, truth[:, None].expand_as(corners))).sum()
        l1 = (weight * (corners - truth[:, None]).abs().mean(-1)).sum()
        return {"focal": focal, "giou": giou, "l1": l1}

    def feature_losses(self, features: Features, batch: Sample) -> dict[str, Tensor]:
        """Further losses on the encoder's output, as `losses` returns them. By default there are none."""
        return {}

    @contextlib.contextmanager
    def _some_on_own_statistics(self, like: Tensor) -> Iterator[None]:
        """Normalise some samples in the box head by their own statistics, as adaptation will when tracking."""
        if not (self.training and self.own_statistics):
            yield
            return
        chosen, amount = torch.rand(2, like.shape[0], 1, 1, 1, device=like.device)
        weight = (chosen < self.own_statistics) * amount.mul(2).clamp_max(1)

        def mix(layer: nn.BatchNorm2d, inputs: tuple[Tensor], output: Tensor) -> Tensor:
            # Group normalisation is several times slower on channels-last input.
            own = functional.group_norm(inputs[0].contiguous(), layer.num_features, layer.weight, layer.bias, layer.eps)
            return torch.lerp(output, own.to(output.dtype), weight.to(output.dtype))

        with contextlib.ExitStack() as hooks:
            for layer in self.network.box_head.modules():
                if isinstance(layer, nn.BatchNorm2d):
                    hooks.enter_context(layer.register_forward_hook(mix))
            yield


def focal_loss(score: Tensor, target: Tensor) -> Tensor:
    """CenterNet's loss with α = 2 and β = 4, divided by the number of peaks."""
    peaks = target == 1
    score = score.float().clamp(1e-4, 1 - 1e-4)  # in half precision, the upper bound is 1
    on_peak = (1 - score) ** 2 * score.log()
    elsewhere = (1 - target) ** 4 * score**2 * (1 - score).log()
    return -torch.where(peaks, on_peak, elsewhere).sum() / peaks.sum().clamp_min(1)


def gaussian_target(boxes: Tensor, side: int) -> Tensor:
    """For boxes as cx, cy, w, h in fractions, B × side × side maps that peak at the rounded centre cell."""
    radius = _corner_radius(*(boxes[:, 2:] * side).unbind(1)).floor().clamp_min(0)
    sigma = (2 * radius + 1) / 6
    distance = _squared_distance((boxes[:, :2] * side).round().clamp(0, side - 1), side)
    return torch.exp(-distance / (2 * sigma[:, None, None] ** 2))


def _corner_radius(width: Tensor, height: Tensor) -> Tensor:
    """CornerNet's radius as its code has it, which this family of trackers was trained with: each root over 2."""
    total = width + height
    area = width * height
    overlap = _MIN_OVERLAP
    quadratics = [
        (1, total, area * (1 - overlap) / (1 + overlap)),
        (4, 2 * total, area * (1 - overlap)),
        (4 * overlap, -2 * overlap * total, area * (overlap - 1)),
    ]
    return torch.stack([(b + (b**2 - 4 * a * c).sqrt()) / 2 for a, b, c in quadratics]).amin(0)


def _near_center(boxes: Tensor, side: int) -> Tensor:
    weight = torch.exp(-_squared_distance(boxes[:, :2] * side, side).flatten(1))
    return weight / weight.sum(1, keepdim=True).clamp_min(1e-6)


def _squared_distance(centers: Tensor, side: int) -> Tensor:
    x, y = ((torch.arange(side, device=centers.device) - centers[..., None]) ** 2).unbind(1)
    return x[:, None] + y[..., None]
