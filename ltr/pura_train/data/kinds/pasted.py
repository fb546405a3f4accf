"""Masked objects, to be pasted into the scenes of all sources."""

from dataclasses import dataclass

from pura.config import Source
from pura.media.tree import Entry
from pura_train.data.items import Item
from pura_train.data.kinds.masks import NEEDS, MaskItem, masked_images

__all__ = ["NEEDS", "PastedItem", "read"]


@dataclass(frozen=True, eq=False, kw_only=True)
class PastedItem(MaskItem):
    """A masked object, which `Paster` cuts out."""

    @property
    def category(self) -> str:
        """Its name up to the first underscore, where DUTS has the ImageNet class."""
        return self.mask.name.partition("_")[0]


def read(folder: Entry, source: Source) -> list[Item]:
    """An item for each image with a mask."""
    return [PastedItem(item.paths, mask=item.mask) for item in masked_images(folder, source)]
