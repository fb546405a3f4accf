"""The early stages of any convolutional timm model, as a backbone that trains."""

import logging
from typing import Any

import timm
import torch
from timm.models.efficientnet import EfficientNetFeatures
from timm.models.mobilenetv3 import MobileNetV3Features
from torch import Tensor, nn

from pura.errors import PuraError, one_line
from pura.models.encoders.parts.pyramid import STRIDES, Pyramid

_PROBE_SIDE = 64
_ADVICE = "give model.cnn a convolutional timm model, such as mobilenetv4_conv_small"


class TimmStages(Pyramid):
    """A timm model up to stride 16.

    Its BatchNorm layers keep their statistics in training: those of a batch would tell templates from search crops.

    Args:
        name: The model's name in timm.
        pretrained: Whether to download its weights.
    """

    def __init__(self, name: str, pretrained: bool = False) -> None:
        super().__init__()
        logging.getLogger("timm.models._builder").setLevel(logging.ERROR)  # it lists the classifier that it leaves out
        stages: Any = timm.create_model(name, pretrained, features_only=True, out_indices=_levels_of(name))
        levels = stages.feature_info
        if isinstance(stages, EfficientNetFeatures | MobileNetV3Features):  # these would run their later stages
            stages.blocks = stages.blocks[: levels.get("stage")[-1]]
        self.stages: nn.Module = stages
        widths = levels.channels()
        self.fine_channels = widths[0]
        self.channels = sum(widths)
        self.has_channels_last = getattr(stages, "output_fmt", None) == "NHWC"
        self.train()
        self._check_runs(name)

    @torch.no_grad()
    def _check_runs(self, name: str) -> None:
        """Refuses, before any training, a model whose maps do not fit together as its description says."""
        try:
            joined, _ = self(torch.zeros(1, 3, _PROBE_SIDE, _PROBE_SIDE))
        except (RuntimeError, AssertionError):
            joined = None
        if joined is None or joined.shape[1:] != (self.channels, _PROBE_SIDE // 8, _PROBE_SIDE // 8):
            raise PuraError(f"{name}: its feature maps do not have the sizes that their strides give; {_ADVICE}")

    def train(self, mode: bool = True) -> "TimmStages":
        return super().train(False)

    def levels(self, images: Tensor) -> list[Tensor]:
        levels = self.stages(images)
        return [level.permute(0, 3, 1, 2) for level in levels] if self.has_channels_last else levels


def _levels_of(name: str) -> list[int]:
    """The indices of a model's feature maps at strides 4, 8 and 16."""
    if not timm.is_model(name):
        raise PuraError(f"{name}: timm has no such model; {_ADVICE}")
    try:
        model: Any = timm.create_model(name, features_only=True)
    except RuntimeError as error:
        raise PuraError(f"{name}: timm cannot build it ({one_line(error)}); {_ADVICE}") from None
    strides = model.feature_info.reduction()
    if model.pretrained_cfg.get("fixed_input_size") or not set(STRIDES) <= set(strides):
        raise PuraError(f"{name}: it has no feature maps at strides 4, 8 and 16 for crops of any size; {_ADVICE}")
    return [strides.index(stride) for stride in STRIDES]
