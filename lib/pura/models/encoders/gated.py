"""The encoder of `tiny` and `small`. It treats any stream alike, runs those that exist, and weighs them with a gate."""

import torch
from torch import Tensor, nn

from pura.config import Model
from pura.models.encoders.parts.colors import BINS, COLOR_MAPS, ColorModel
from pura.models.encoders.parts.fitter import FILTERS, FIT_MAPS
from pura.models.encoders.parts.matcher import MATCH_MAPS
from pura.models.encoders.parts.matching_base import MatchingBase
from pura.models.features import Features, Template, conv_bn_relu


class InputNorm(nn.BatchNorm2d):
    """Changes nothing, and never trains. It is where adaptation can measure and correct a camera's shift."""

    def __init__(self) -> None:
        super().__init__(3, affine=False)
        self.eval()

    def train(self, mode: bool = True) -> "InputNorm":
        return super().train(False)


class GatedEncoder(MatchingBase):
    """Matches each stream with its templates, and blends the streams' maps cell by cell."""

    takes_any_streams = True
    appearance_channels = 24

    def __init__(self, config: Model) -> None:
        super().__init__(config)
        evidence = 2 * (MATCH_MAPS + FIT_MAPS + COLOR_MAPS + 2) + self.appearance_channels
        width = config.width
        self.growth.data *= 2  # the streams are averaged, not summed
        self.input_norm = InputNorm()
        self.colors = ColorModel()
        self.per_modality = nn.Sequential(nn.BatchNorm2d(evidence), *conv_bn_relu(evidence, width))
        self.gate = nn.Linear(width, 2)
        self.context = nn.ModuleList(conv_bn_relu(width, width, dilation) for dilation in (1, 2, 3))

    def embed(self, crop: Tensor, size: Tensor, present: Tensor | None = None) -> Template:
        images = self.input_norm(_rows(crop.unflatten(1, (-1, 3)), present))
        sizes = _rows(size, present)
        return Template(_by_stream(self._stream_tokens(images, sizes), len(crop), present), size, present)

    def forward(self, first: Template, online: Template, search: Tensor) -> Features:
        present = first.present
        images = self.input_norm(_rows(search.unflatten(1, (-1, 3)), present))
        tokens = _rows(torch.stack([first.tokens, online.tokens], 2), present)
        maps, log_size = self._each_stream(images, tokens, _rows(torch.stack([first.size, online.size], 2), present))
        weight = stream_weights(self.gate(maps), len(search), present)
        maps, log_size = (_by_stream(values, len(search), present) for values in (maps, log_size))
        fused = (weight.to(maps.dtype) * maps).sum(1).permute(0, 3, 1, 2)
        for block in self.context:
            fused = fused + block(fused)
        codes = self.template_codes.expand(*maps.shape[:2], -1, -1)
        size_prior = (weight * log_size).sum(1).permute(0, 3, 1, 2).exp() * self.size_ratio
        return Features(fused, maps + fused.permute(0, 2, 3, 1)[:, None], codes, size_prior)

    def _stream_tokens(self, images: Tensor, sizes: Tensor) -> Tensor:
        tokens = self.tokens(images, sizes)
        return torch.cat([tokens, self.colors.table(images, sizes).view(*tokens.shape[:2], -1)], 2)

    def _each_stream(self, images: Tensor, tokens: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor]:
        """N × H × W × width maps, and N × H × W × 2 guesses at the logarithm of the target's size."""
        matching, appearance, fine = self.describe(images)
        side = self.matcher.search_side
        shapes = sizes.log()
        fits = self.fit(tokens, fine)
        tables = tokens[..., -BINS // tokens.shape[2] :].flatten(2).detach()
        evidence = [
            self.matcher(tokens, sizes, matching),
            fits.flatten(3).flatten(1, 2),
            self.colors(tables, images).flatten(2),
            appearance,
            shapes.flatten(1)[..., None].expand(-1, -1, side * side),
        ]
        maps = torch.cat(evidence, 1).unflatten(2, (side, side)).contiguous(memory_format=torch.channels_last)
        stretches = fits[:, :, 1:FILTERS].flatten(1, 2).permute(0, 2, 3, 1)
        log_size = (stretches[..., None, :] * self.growth).sum(-1) + shapes.mean(1)[:, None, None]
        return self.per_modality(maps).permute(0, 2, 3, 1), log_size


def stream_weights(gate_logits: Tensor, batch: int, present: Tensor | None) -> Tensor:
    """Each stream's share of each cell, B × streams × H × W × 1, from the gate's N × H × W × 2 output.

    A stream counts by what it shows in this cell, and by the best that it shows anywhere.
    """
    here, anywhere = gate_logits.float().split(1, 3)
    return _by_stream(here + anywhere.amax((1, 2), keepdim=True), batch, present, -1e4).softmax(1)


def _rows(values: Tensor, present: Tensor | None) -> Tensor:
    """From B × streams to one row for each stream that exists."""
    return values.flatten(0, 1) if present is None else values[present]


def _by_stream(rows: Tensor, batch: int, present: Tensor | None, absent: float = 0) -> Tensor:
    if present is None:
        return rows.unflatten(0, (batch, -1))
    return rows.new_full((*present.shape, *rows.shape[1:]), absent).index_put((present,), rows)
