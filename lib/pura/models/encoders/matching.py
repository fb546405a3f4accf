"""A convolutional encoder that always runs both streams. Users' weights of the first `small` need it."""

import torch
from torch import Tensor, nn

from pura.config import Model
from pura.models.encoders.parts.fitter import FILTERS, FIT_MAPS
from pura.models.encoders.parts.matcher import MATCH_MAPS
from pura.models.encoders.parts.matching_base import MatchingBase
from pura.models.features import Features, Template, conv_bn_relu, split_modalities


class MatchingEncoder(MatchingBase):
    """Matches both streams with their templates, and mixes the two maps with a convolution."""

    appearance_channels = 16

    def __init__(self, config: Model) -> None:
        super().__init__(config)
        evidence = 2 * (MATCH_MAPS + FIT_MAPS) + self.appearance_channels + 2
        width = config.width
        self.per_modality = nn.Sequential(nn.BatchNorm2d(evidence), *conv_bn_relu(evidence, width))
        self.mix = nn.Sequential(nn.Conv2d(2 * width, width, 1), nn.BatchNorm2d(width), nn.ReLU(inplace=True))
        self.context = conv_bn_relu(width, width, dilation=2)

    def embed(self, crop: Tensor, size: Tensor) -> Template:
        return Template(self.tokens(split_modalities(crop), size.flatten(0, 1)).unflatten(0, (-1, 2)), size)

    def forward(self, first: Template, online: Template, search: Tensor) -> Features:
        matching, appearance, fine = self.describe(split_modalities(search))
        side = self.matcher.search_side
        tokens = torch.stack([first.tokens, online.tokens], 2).flatten(0, 1)
        sizes = torch.stack([first.size, online.size], 2).flatten(0, 1)
        fits = self.fit(tokens, fine)
        shape = sizes[:, 0].log()[..., None].expand(-1, -1, side * side)
        evidence = torch.cat(
            [self.matcher(tokens, sizes, matching), fits.flatten(3).flatten(1, 2), appearance, shape], 1
        )
        maps = self.per_modality(evidence.unflatten(2, (side, side)).contiguous(memory_format=torch.channels_last))
        maps = maps.permute(0, 2, 3, 1).unflatten(0, (-1, 2))
        mixed = self.mix(torch.cat(maps.unbind(1), -1).permute(0, 3, 1, 2))
        fused = mixed + self.context(mixed)
        codes = self.template_codes.expand(maps.shape[0], 2, -1, -1)
        search_features = maps + fused.permute(0, 2, 3, 1)[:, None]
        stretches = fits[:, :, 1:FILTERS].flatten(1, 2).unflatten(0, (-1, 2)).sum(1)
        growth = (self.growth[..., None, None] * stretches[:, None]).sum(2).exp()
        return Features(fused, search_features, codes, (first.size.mean(1) * self.size_ratio)[..., None, None] * growth)
