"""The encoder of `base`: that of `small`, with frozen DINOv2 features as a second opinion."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from pura.config import Model
from pura.errors import PuraError
from pura.models.encoders.gated import GatedEncoder
from pura.models.encoders.parts.frozen_vit import PATCH, WIDTH, FrozenVit
from pura.models.encoders.parts.matcher import MATCH_CHANNELS, MATCH_MAPS, Matcher
from pura.models.encoders.parts.matching_base import at_common_contrast
from pura.models.encoders.parts.ridge import RIDGE_MAPS, ridge_filters
from pura.models.features import conv_bn_relu, unit_length
from pura.models.pretrained_vit import vit_digest

_APPEARANCE_CHANNELS = 16
_MEASURED_BATCHES = 150
_HALF_PATCH = 6  # a ResNet centres cell k on its first pixel, and a ViT on its middle


class Standardize(nn.Module):
    """Standardises tokens by the first training batches' moments, alike for templates and search crops."""

    mean: Tensor
    square: Tensor
    batches: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("square", torch.ones(channels))
        self.register_buffer("batches", torch.zeros(()))

    def forward(self, tokens: Tensor) -> Tensor:
        if self.training and self.batches < _MEASURED_BATCHES:
            self.batches += 1
            self.mean.lerp_(tokens.mean((0, 1)), 1 / self.batches)
            self.square.lerp_(tokens.square().mean((0, 1)), 1 / self.batches)
        return (tokens - self.mean) * (self.square - self.mean.square() + 1e-5).rsqrt()


class DualEncoder(GatedEncoder):
    """Adds evidence from a frozen ViT to each stream's map, before the gate."""

    stride = PATCH
    frozen_backbones = "backbone", "vit"

    @classmethod
    def outside_weights(cls, config: Model) -> dict[str, str]:
        return {"frozen backbone": vit_digest(config.backbone, "--set model.backbone=")}

    def __init__(self, config: Model) -> None:
        super().__init__(config)
        if config.template_size != 8 * PATCH or config.search_size % (2 * PATCH):
            raise PuraError(f"this encoder needs model.template_size {8 * PATCH}, and a search_size of whole patches")
        sides = config.template_size // PATCH, config.search_size // PATCH
        self.vit = FrozenVit(config.backbone, config.depth, sides)
        self.standardize = Standardize(WIDTH)
        self.vit_matcher = Matcher(*sides)
        self.vit_project = nn.Linear(WIDTH, MATCH_CHANNELS + _APPEARANCE_CHANNELS, bias=False)
        evidence = 2 * (MATCH_MAPS + RIDGE_MAPS) + _APPEARANCE_CHANNELS
        width = config.width
        # It starts at zero, so training starts at the score of the tracker that it starts from.
        output = nn.Conv2d(width, width, 1, bias=False)
        nn.init.zeros_(output.weight)
        self.opinion = nn.Sequential(
            nn.BatchNorm2d(evidence), *conv_bn_relu(evidence, width), *conv_bn_relu(width, width, 2), output
        )
        self.own_channels = MATCH_CHANNELS + RIDGE_MAPS * WIDTH // sides[0] ** 2

    def _stream_tokens(self, images: Tensor, sizes: Tensor) -> Tensor:
        features, matching, _ = self._describe_with_vit(images)
        filters = ridge_filters(features, sizes, self.vit_matcher.position).reshape(*features.shape[:2], -1)
        return torch.cat([matching.mT, filters, super()._stream_tokens(_for_resnet(images), sizes)], 2)

    def _each_stream(self, images: Tensor, tokens: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor]:
        own, others = tokens[..., : self.own_channels], tokens[..., self.own_channels :]
        maps, log_size = super()._each_stream(_for_resnet(images), others, sizes)
        features, matching, appearance = self._describe_with_vit(images)
        responses = own[..., MATCH_CHANNELS:].detach().reshape(len(images), -1, WIDTH) @ features.mT
        evidence = torch.cat([self.vit_matcher(own, sizes, matching), responses, appearance], 1)
        evidence = evidence.unflatten(2, maps.shape[1:3]).contiguous(memory_format=torch.channels_last)
        return maps + self.opinion(evidence).permute(0, 2, 3, 1), log_size

    def _describe_with_vit(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """N × cells × channels features as they are, and N × channels × cells ones for matching and appearance."""
        moved = functional.pad(at_common_contrast(images)[..., :-_HALF_PATCH, :-_HALF_PATCH], (_HALF_PATCH, 0) * 2)
        tokens = self.standardize(self.vit(moved))
        matching, appearance = self.vit_project(tokens).mT.split([MATCH_CHANNELS, _APPEARANCE_CHANNELS], 1)
        return functional.normalize(tokens, dim=2), unit_length(matching), appearance


def _for_resnet(images: Tensor) -> Tensor:
    """The images scaled to 8 pixels a cell."""
    side = images.shape[2] // PATCH * 8
    return functional.interpolate(images, (side, side), mode="bilinear")
