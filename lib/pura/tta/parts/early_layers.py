"""Telling, from the order and the sizes of their inputs alone, which layers are early and what they see."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from torch import nn

from pura.tta.norms import has_statistics

_MOST_LAYERS = 6
_MOST_IMAGE_CHANNELS = 6
_MOST_SHRINKING = 20  # in positions: a quarter of the side, and rounding


class Role(NamedTuple):
    """What an early layer sees in one call."""

    is_first: bool
    is_template: bool  # whether the layer has seen larger inputs
    is_larger: bool  # than all before, which were templates then


@dataclass
class EarlyLayers:
    """A branch begins at the first layer to run, and again wherever the input is back at that size."""

    places: dict[int, int | None] = field(default_factory=dict)  # in its branch, for each layer that has run
    largest: dict[int, int] = field(default_factory=dict)
    first_positions: int = 0
    last_positions: int = 0
    last_place: int | None = None

    @property
    def found(self) -> list[int]:
        return list(self.largest)

    def role_of(self, index: int, positions: int) -> Role | None:
        """None for a layer that is not early."""
        if index not in self.places:
            self.places[index] = self._next_place(positions)
        place = self.places[index]
        self.last_positions, self.last_place = positions, place
        if place is None:
            return None
        if place == 0:
            self.first_positions = positions
        largest = self.largest.get(index, positions)
        self.largest[index] = max(largest, positions)
        return Role(place == 0, positions < largest, positions > largest)

    def _next_place(self, positions: int) -> int | None:
        if positions < 2:
            return None
        if not self.first_positions or positions == self.first_positions > self.last_positions:
            return 0
        if self.last_place is None or positions * _MOST_SHRINKING < self.first_positions:
            return None
        return self.last_place + 1 if self.last_place + 1 < _MOST_LAYERS else None


def has_batch_norm_only_after_a_transformer(module: nn.Module) -> bool:
    """Whether the module has LayerNorm, and no BatchNorm that sees the image or its first convolution."""
    if not any(isinstance(part, nn.LayerNorm) for part in module.modules()):
        return False
    layers = [part for part in module.modules() if has_statistics(part) or isinstance(part, nn.Conv2d | nn.LayerNorm)]
    input_widths = []
    for before, layer in pairwise([module, *layers]):
        if has_statistics(layer):
            width = layer.get_buffer("running_mean").numel()
            input_widths.append(min(getattr(before, "in_channels", width), width))
    return min(input_widths, default=0) > _MOST_IMAGE_CHANNELS
