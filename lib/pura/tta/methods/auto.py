"""Auto: correct a camera's shift where it enters.

On a tracker that is the frame, which the input stage corrects. Where no frame can be reached, as on a bare module,
it is the early BatchNorm layers.
"""

import logging
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from torch import nn

from pura.tta.methods.early_bn import EarlyBN
from pura.tta.norms import has_statistics

log = logging.getLogger(__name__)
_MOST_IMAGE_CHANNELS = 6


@dataclass(eq=False, repr=False)
class Auto(EarlyBN):
    early_layers: bool = field(default=True, kw_only=True)

    input_stage = "auto"
    takes_slots = True

    def __post_init__(self) -> None:
        if self.early_layers and self.layers == "*" and _has_batch_norm_only_after_a_transformer(self.module):
            log.warning("auto leaves this transformer's BatchNorm alone; adapt_tracker corrects its frames instead")
            self.early_layers = False
        if not self.early_layers:
            vars(self).update(adapts_layers=False, needs_first_search=False, signal_names=())
        super().__post_init__()

    @classmethod
    def adapts_behind_input_stage(cls, options: dict[str, Any]) -> bool:
        """Only if asked to, by that option or by one of the early layers'. They add nothing to a corrected frame."""
        return bool(options.get("early_layers", options))

    def start(self) -> None:
        if self.early_layers:
            super().start()

    def signals(self) -> dict[str, float]:
        return {"shift": 0.0} | super().signals()

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        if not self.early_layers and saved["adapter"][0] == self._identity()[0]:
            saved = saved | {"adapter": self._identity(), "tensors": {"updates": saved["tensors"]["updates"]}}
        super().load_state_dict(saved)


def _has_batch_norm_only_after_a_transformer(module: nn.Module) -> bool:
    parts = [part for part in module.modules() if has_statistics(part) or isinstance(part, nn.Conv2d | nn.LayerNorm)]
    norms = [(before, part) for before, part in pairwise([module, *parts]) if has_statistics(part)]
    widths = [min(getattr(before, "in_channels", 1e9), part.running_mean.numel()) for before, part in norms]  # type: ignore[operator]
    return any(isinstance(part, nn.LayerNorm) for part in parts) and min(widths, default=0) > _MOST_IMAGE_CHANNELS
