"""The small tracker's encoder: frozen features and explicit matching, which learns from little data."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from pura.config import Model
from pura.models.encoders.parts.fitter import FILTERS, FINE_CHANNELS, Fitter
from pura.models.encoders.parts.resnet_stages import ResNetStages
from pura.models.features import Encoder, Features, Template, conv_bn_relu, split_modalities, unit_length

_MATCH_CHANNELS = 96
_APPEARANCE_CHANNELS = 16
_MATCH_MAPS = 17
_FIT_MAPS = 5
_CONTRAST_FLOOR = 0.1  # about 6 grey levels, so that noise in a blank crop stays faint


class Matcher(nn.Module):
    """Maps that tell, for each search cell, how a template fits there and where its centre would lie."""

    position: Tensor
    shifted_cells: Tensor

    def __init__(self, template_side: int, search_side: int) -> None:
        super().__init__()
        self.template_side, self.search_side = template_side, search_side
        self.foreground = nn.Linear(_MATCH_CHANNELS, 1)
        self.log_sharpness = nn.Parameter(torch.tensor([8.0, 20.0, 15.0]).log())
        position = _grid(template_side) - template_side // 2
        self.register_buffer("position", position.float(), persistent=False)
        # For template cell t and centre c, the search cell c + position(t), or one past the end if outside.
        x, y = _grid(search_side)[:, None] + position[:, :, None]
        inside = (x >= 0) & (x < search_side) & (y >= 0) & (y < search_side)
        self.register_buffer(
            "shifted_cells", torch.where(inside, y * search_side + x, search_side**2), persistent=False
        )

    def forward(self, template: Template, search: Tensor) -> Tensor:
        """From unit-length search features, 2B × channels × cells, to 2B × maps × cells."""
        tokens = template.tokens.flatten(0, 1)[..., :_MATCH_CHANNELS]
        cosine = tokens @ search
        mask, weights = self._template_weights(tokens, template.size.flatten(0, 1))
        soft, sharp, voting = self.log_sharpness.exp().unbind()

        correlation = weights @ self._aligned(cosine)
        below_best = correlation[:, :1] - correlation[:, :1].amax(2, keepdim=True)
        # Each template cell has one vote, so look-alikes compete and a half-hidden target still wins.
        votes = weights[:, :1] @ self._aligned(functional.softmax(voting * cosine, 2))
        carried = torch.cat([mask[:, None], self.position.expand(mask.shape[0], -1, -1)], 1)
        nearest = [carried @ functional.softmax(sharpness * cosine, 1) for sharpness in (soft, sharp)]
        return torch.cat([correlation, below_best, (votes + 1e-4).sqrt(), *nearest, cosine.amax(1, keepdim=True)], 1)

    def _aligned(self, volume: Tensor) -> Tensor:
        return functional.pad(volume, (0, 1)).gather(2, self.shifted_cells.expand(volume.shape[0], -1, -1))

    def _template_weights(self, tokens: Tensor, size: Tensor) -> tuple[Tensor, Tensor]:
        """The fraction of each cell inside the box, and 8 weightings of the cells that each sum to 1."""
        half = size[..., None] * self.template_side / 2
        mask = (half - self.position.abs() + 0.5).clamp(0, 1).prod(1)
        right, lower = (self.position + 0.5).clamp(0, 1).unbind()
        central = torch.exp(-(self.position / half.clamp_min(0.5)).square().sum(1) * 2)
        learned = mask * torch.sigmoid(math.sqrt(_MATCH_CHANNELS) * self.foreground(tokens)[..., 0])
        halves = [mask * side for side in (right, 1 - right, lower, 1 - lower)]
        weights = torch.stack([learned, mask, central, 1 - mask, *halves], 1)
        return mask, weights / (weights.sum(2, keepdim=True) + 1e-4)


class MatchingEncoder(Encoder):
    stride = 8
    backbone: ResNetStages
    template_codes: Tensor
    timm_family = "resnet18"
    packs_convolutions = True

    def __init__(self, config: Model) -> None:
        super().__init__(config)
        template_side, width = config.template_size // self.stride, config.width
        self.size_ratio = config.template_factor / config.search_factor
        self.backbone = ResNetStages()
        self.project = nn.Sequential(
            nn.BatchNorm2d(self.backbone.channels, affine=False),
            nn.Conv2d(self.backbone.channels, _MATCH_CHANNELS + _APPEARANCE_CHANNELS, 1),
        )
        self.project_fine = nn.Sequential(
            nn.BatchNorm2d(self.backbone.fine_channels, affine=False),
            nn.Conv2d(self.backbone.fine_channels, FINE_CHANNELS, 1),
        )
        self.matcher = Matcher(template_side, config.search_size // self.stride)
        self.fitter = Fitter(2 * template_side, 2 * config.search_size // self.stride)
        # From each template's two stretches to log width and height. The box head only corrects the result.
        self.growth = nn.Parameter(torch.tensor([[1.0, 0.3, 0.4, 0.1], [0.3, 1.0, 0.1, 0.4]]))
        evidence = 2 * (_MATCH_MAPS + _FIT_MAPS) + _APPEARANCE_CHANNELS + 2
        self.per_modality = nn.Sequential(nn.BatchNorm2d(evidence), *conv_bn_relu(evidence, width))
        self.mix = nn.Sequential(nn.Conv2d(2 * width, width, 1), nn.BatchNorm2d(width), nn.ReLU(inplace=True))
        self.context = conv_bn_relu(width, width, dilation=2)
        self.register_buffer("template_codes", torch.randn(template_side**2, width))

    def timm_weights(self, name: str) -> dict[str, Tensor]:
        return ResNetStages(name).state_dict()

    def embed(self, crop: Tensor, size: Tensor) -> Template:
        matching, _, fine = self._describe(crop)
        # The fitter's filters travel as further channels of the tokens.
        filters = self.fitter.filters(fine, size.flatten(0, 1)).reshape(matching.shape[0], matching.shape[2], -1)
        return Template(torch.cat([matching.transpose(1, 2), filters], 2).unflatten(0, (-1, 2)), size)

    def forward(self, first: Template, online: Template, search: Tensor) -> Features:
        matching, appearance, fine = self._describe(search)
        side = self.matcher.search_side
        fits = self.fitter(torch.stack([self._filters(first), self._filters(online)], 1), fine)
        shape = first.size.flatten(0, 1).log()[..., None].expand(-1, -1, side * side)
        both = Template(*map(torch.cat, zip(first, online, strict=True)))
        matches = self.matcher(both, matching.repeat(2, 1, 1)).chunk(2)
        evidence = torch.cat([*matches, fits.flatten(3).flatten(1, 2), appearance, shape], 1)
        maps = self.per_modality(evidence.unflatten(2, (side, side)).contiguous(memory_format=torch.channels_last))
        maps = maps.permute(0, 2, 3, 1).unflatten(0, (-1, 2))
        mixed = self.mix(torch.cat(maps.unbind(1), -1).permute(0, 3, 1, 2))
        fused = mixed + self.context(mixed)
        # The comparison with the template is already in the maps. The score head can only answer by choosing
        # among template tokens, so it gets fixed, distinct ones that it can learn to choose from.
        codes = self.template_codes.expand(maps.shape[0], 2, -1, -1)
        search_features = maps + fused.permute(0, 2, 3, 1)[:, None]
        stretches = fits[:, :, 1:FILTERS].flatten(1, 2).unflatten(0, (-1, 2)).sum(1)
        growth = (self.growth[..., None, None] * stretches[:, None]).sum(2).exp()
        return Features(fused, search_features, codes, (first.size.mean(1) * self.size_ratio)[..., None, None] * growth)

    def _filters(self, template: Template) -> Tensor:
        side = self.fitter.template_side
        return template.tokens[..., _MATCH_CHANNELS:].reshape(-1, FILTERS, side, side, FINE_CHANNELS)

    def _describe(self, crop: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Features for matching, for appearance, and for fitting the box."""
        images = split_modalities(crop)
        # Thermal cameras differ in gain and offset far more than scenes do, so each crop is stretched alike.
        centered = images - images.mean((1, 2, 3), keepdim=True)
        contrast = centered.square().mean((1, 2, 3), keepdim=True).sqrt()
        joined, fine = self.backbone(centered / (contrast + _CONTRAST_FLOOR))
        matching, appearance = self.project(joined).flatten(2).split([_MATCH_CHANNELS, _APPEARANCE_CHANNELS], 1)
        return unit_length(matching), appearance, self.project_fine(fine)


def _grid(side: int) -> Tensor:
    """x and y of every cell: 2 × side²."""
    return torch.stack(torch.meshgrid(torch.arange(side), torch.arange(side), indexing="xy")).flatten(1)
