"""Validation on single frames whose templates are far away in time. It has far less noise than tracking has."""

from dataclasses import dataclass

import numpy as np

from pura.config import Augmentation, Config, Data
from pura_train.data.items import Clip, Item, Pool, SequenceItem
from pura_train.data.sampler import Sampler


@dataclass(frozen=True)
class FarItem:
    """A validation sequence whose templates lie far in time from its search frame."""

    item: SequenceItem

    def clip(self, rng: np.random.Generator, config: Data, want_absent: bool) -> Clip:
        """Both templates are from at least a third of the sequence away."""
        shown = self.item.shown
        search = rng.integers(len(shown))
        far = shown[np.abs(np.arange(len(shown)) - search) >= len(shown) // 3]
        template = self.item.view(rng.choice(far))
        return Clip(template, (template, template), self.item.view(shown[search]))


def far_frame_sampler(validation: list[Pool], config: Config) -> Sampler | None:
    """A sampler of the validation sequences, without augmentation."""
    items: list[Item] = [FarItem(item) for pool in validation for item in pool.items if isinstance(item, SequenceItem)]
    plain = {"augment": Augmentation(flip=0, brightness=0), "scale_jitter": 0.1, "center_jitter": 1, "online_jitter": 0}
    config = config.model_copy(update={"data": config.data.model_copy(update=plain)})
    return Sampler([Pool(items, 1)], config, absent=0, seed=(0, 0, 2)) if items else None
