"""What the encoders that match convolutional features share."""

import torch
from torch import Tensor, nn

from pura.config import Model
from pura.models.encoders.parts.fitter import FILTERS, FINE_CHANNELS, Fitter
from pura.models.encoders.parts.matcher import MATCH_CHANNELS, Matcher
from pura.models.encoders.parts.pyramid import Pyramid
from pura.models.encoders.parts.resnet_stages import FROZEN_CNN, ResNetStages
from pura.models.encoders.parts.timm_stages import TimmStages
from pura.models.features import Encoder, unit_length

_CONTRAST_FLOOR = 0.1  # about 6 grey levels, so that noise in a blank crop stays faint


class MatchingBase(Encoder):
    """A convolutional backbone, with the projections, the matcher and the fitter on top of it."""

    stride = 8
    backbone: Pyramid
    template_codes: Tensor
    normalizes_contrast = True
    frozen_backbones: tuple[str, ...] = ("backbone",)
    appearance_channels: int

    def __init__(self, config: Model) -> None:
        super().__init__(config)
        template_side = config.template_size // self.stride
        self.size_ratio = config.template_factor / config.search_factor
        self.backbone = TimmStages(config.cnn) if config.cnn else ResNetStages()
        self.timm_family = (config.cnn or FROZEN_CNN).partition(".")[0]
        self.project = _projection(self.backbone.channels, MATCH_CHANNELS + self.appearance_channels)
        self.project_fine = _projection(self.backbone.fine_channels, FINE_CHANNELS)
        self.matcher = Matcher(template_side, config.search_size // self.stride)
        self.fitter = Fitter(2 * template_side, 2 * config.search_size // self.stride)
        # From each template's two stretches to log width and height. The box head only corrects the result.
        self.growth = nn.Parameter(torch.tensor([[1.0, 0.3, 0.4, 0.1], [0.3, 1.0, 0.1, 0.4]]))
        # The comparison with the template is already in the maps. The score head can only answer by choosing
        # among template tokens, so it gets fixed, distinct ones that it can learn to choose from.
        self.register_buffer("template_codes", torch.randn(template_side**2, config.width))

    def timm_weights(self, name: str) -> dict[str, Tensor]:
        if isinstance(self.backbone, TimmStages):
            return TimmStages(name, pretrained=True).state_dict()
        return ResNetStages(name).state_dict()

    def describe(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Features for matching, for appearance, and for fitting the box."""
        joined, fine = self.backbone(at_common_contrast(images))
        matching, appearance = self.project(joined).flatten(2).split([MATCH_CHANNELS, self.appearance_channels], 1)
        return unit_length(matching), appearance, self.project_fine(fine)

    def tokens(self, images: Tensor, size: Tensor) -> Tensor:
        """N × cells × channels. The fitter's filters travel as further channels of the matching features."""
        matching, _, fine = self.describe(images)
        filters = self.fitter.filters(fine, size).reshape(matching.shape[0], matching.shape[2], -1)
        return torch.cat([matching.transpose(1, 2), filters], 2)

    def fit(self, tokens: Tensor, fine: Tensor) -> Tensor:
        """The fitter's maps, for N × templates × cells × channels tokens."""
        side = self.fitter.template_side
        stop = MATCH_CHANNELS + 4 * FILTERS * FINE_CHANNELS
        return self.fitter(tokens[..., MATCH_CHANNELS:stop].reshape(-1, 2, side, FINE_CHANNELS, FILTERS, side), fine)


def at_common_contrast(images: Tensor) -> Tensor:
    """Thermal cameras differ in gain and offset far more than scenes do, so each crop is stretched alike."""
    centered = images - _mean_of_each(images)
    return centered / (_mean_of_each(centered.square()).sqrt() + _CONTRAST_FLOOR)


def _mean_of_each(images: Tensor) -> Tensor:
    """Each image's mean. It is summed row by row, so that it is rounded alike alone and in a batch."""
    return images.mean(3).flatten(1).mean(1).view(-1, 1, 1, 1)


def _projection(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.BatchNorm2d(inputs, affine=False), nn.Conv2d(inputs, outputs, 1))
