"""Losses and sample images in TensorBoard, and the losses in a text file too."""

import math
import time
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter
from torchvision.utils import draw_bounding_boxes, make_grid

from pura.models.box_head import to_corners
from pura_train.data.sampler import Sample

_IMAGES = 8
_STREAM_CHANNELS = slice(0, 3), slice(3, 6)


class LogPaths(NamedTuple):
    """Where a stage logs: TensorBoard's folder, and the text file that both stages share, with its first line."""

    tensorboard: Path
    text: Path
    heading: str


class Board:
    """A stage's logs, from the step after `steps_done`."""

    def __init__(self, paths: LogPaths, stage_name: str, steps_per_epoch: int, steps_done: int) -> None:
        self.stage_name = stage_name
        self.steps_per_epoch = steps_per_epoch
        self.writer = SummaryWriter(str(paths.tensorboard), purge_step=steps_done + 1)
        paths.text.parent.mkdir(parents=True, exist_ok=True)
        self.text = paths.text.open("a", encoding="utf-8")
        if not steps_done:
            print(paths.heading, file=self.text, flush=True)

    def scalars(self, group: str, values: dict[str, float], step: int) -> None:
        for name, value in values.items():
            self.writer.add_scalar(f"{group}/{name}", value, step)
        now = time.strftime("%Y-%m-%d %H:%M:%S")
        epoch = math.ceil(step / self.steps_per_epoch)
        shown = ", ".join(f"{name} {value:.4g}" for name, value in values.items())
        print(f"{now} {self.stage_name}, epoch {epoch}, step {step}, {group}: {shown}", file=self.text, flush=True)

    def images(self, group: str, batch: Sample, boxes: Tensor, step: int) -> None:
        self.writer.add_image(f"{group}/samples", sample_sheet(batch, boxes[:_IMAGES]), step)

    def close(self) -> None:
        self.writer.close()
        self.text.close()


def sample_sheet(batch: Sample, boxes: Tensor, columns: int = 4) -> Tensor:
    """A tile a stream: both templates, then the search crop with the label in green and the actor's box in red."""
    tiles = []
    side = batch.search.shape[1]
    for index in range(len(boxes)):
        found_and_label = torch.stack([boxes[index].detach(), batch.box[index]])
        corners = side * to_corners(found_and_label).nan_to_num().cpu()
        label_color = "lime" if batch.seen[index].any() else "gray"
        templates = torch.cat([batch.first[index], batch.online[index]]).permute(2, 0, 1).cpu()
        templates = torch.nn.functional.pad(templates, (0, 0, 0, side - templates.shape[1]))
        for channels in compress(_STREAM_CHANNELS, batch.present[index]):
            search = batch.search[index].permute(2, 0, 1)[channels].cpu()
            with_boxes = draw_bounding_boxes(search, corners, colors=["red", label_color])
            tiles.append(torch.cat([templates[channels], with_boxes], 2))
    return make_grid(tiles, nrow=columns)
