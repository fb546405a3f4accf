"""Losses and sample images in TensorBoard."""

from itertools import compress
from pathlib import Path

import torch
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter
from torchvision.utils import draw_bounding_boxes, make_grid

from pura.models.box_head import to_corners
from pura_train.data.sampler import Sample

_IMAGES = 8


class Board:
    """A stage's TensorBoard log."""

    def __init__(self, folder: Path, first_step: int) -> None:
        self.writer = SummaryWriter(str(folder), purge_step=first_step + 1)

    def scalars(self, group: str, values: dict[str, float], step: int) -> None:
        for name, value in values.items():
            self.writer.add_scalar(f"{group}/{name}", value, step)

    def images(self, group: str, batch: Sample, boxes: Tensor, step: int) -> None:
        self.writer.add_image(f"{group}/samples", sample_sheet(batch, boxes[:_IMAGES]), step)

    def close(self) -> None:
        self.writer.close()


def sample_sheet(batch: Sample, boxes: Tensor, columns: int = 4) -> Tensor:
    """A tile a stream: both templates, then the search crop with the label in green and the actor's box in red."""
    tiles = []
    side = batch.search.shape[1]
    for index in range(len(boxes)):
        drawn = to_corners(torch.stack([boxes[index].detach(), batch.box[index]])).nan_to_num().cpu() * side
        label = "lime" if batch.seen[index].any() else "gray"
        templates = torch.cat([batch.first[index], batch.online[index]]).permute(2, 0, 1).cpu()
        templates = torch.nn.functional.pad(templates, (0, 0, 0, side - templates.shape[1]))
        for modality in compress((slice(0, 3), slice(3, 6)), batch.present[index]):
            search = batch.search[index].permute(2, 0, 1)[modality].cpu()
            tiles.append(torch.cat([templates[modality], draw_bounding_boxes(search, drawn, colors=["red", label])], 2))
    return make_grid(tiles, nrow=columns)
