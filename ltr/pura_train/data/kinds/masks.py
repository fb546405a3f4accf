"""Images with a mask each, as in salient object detection. The target is the mask's largest part."""

import functools
import re
from dataclasses import dataclass

import cv2
import numpy as np

from pura.config import Data, Source
from pura.datasets.benchmark import names_other_split
from pura.errors import PuraError
from pura.media.images import read_image
from pura.media.tree import Entry, image_names, visible_entries
from pura.media.video import VideoFrame
from pura_train.data.image_sets import as_stream, stem_of
from pura_train.data.items import Clip, Item, StillItem, View
from pura_train.data.orientation import labelled_orientation, stored_mask

NEEDS = "a folder of images, beside a folder of masks with the same names"
_MASK_FOLDER = re.compile(r"mask|ground.?truth|segment|(^|[^a-z])gt($|[^a-z])", re.IGNORECASE)
_MIN_SIDE = 12


@dataclass(frozen=True, eq=False, kw_only=True)
class MaskItem(StillItem):
    """An image whose target is given by a mask."""

    mask: Entry

    def silhouette(self) -> tuple[np.ndarray, np.ndarray]:
        """The target's pixels as 255, and their box."""
        levels = functools.reduce(cv2.max, cv2.split(read_image(self.mask)))
        (image,) = (path for path in self.paths if path and not isinstance(path, VideoFrame))
        levels = stored_mask(levels, labelled_orientation(image, levels.shape[1] / len(levels)))
        _, parts, measures, _ = cv2.connectedComponentsWithStats((levels > levels.max() // 2).astype(np.uint8))
        largest = 1 + measures[1:, cv2.CC_STAT_AREA].argmax() if len(measures) > 1 else 0
        if not largest or measures[largest, 2:4].min() < _MIN_SIDE:
            raise PuraError(f"{self.mask}: the mask is empty")
        return (parts == largest).astype(np.uint8) * 255, measures[largest, :4]

    @functools.cached_property
    def relative_box(self) -> np.ndarray:
        """The target's x, y, w, h as fractions of the image."""
        mask, box = self.silhouette()
        return box / np.tile(mask.shape[::-1], 2)

    def clip(self, rng: np.random.Generator, config: Data, want_absent: bool) -> Clip:
        view = View(self.paths, self.relative_box, True)
        return Clip(view, (view, view), view)


def masked_images(folder: Entry, source: Source) -> list[MaskItem]:
    """The images under a folder that have a mask of the same name."""
    images: dict[str, Entry] = {}
    masks: dict[str, Entry] = {}
    for part in sorted((entry for entry in visible_entries(folder) if entry.is_dir()), key=lambda entry: entry.name):
        if names_other_split(part.name, "train"):
            continue
        found = masks if _MASK_FOLDER.search(part.name) else images
        found.update({stem_of(name): part / name for name in image_names(part)})
    return [MaskItem(as_stream(image, source), mask=masks[stem]) for stem, image in images.items() if stem in masks]


def read(folder: Entry, source: Source) -> list[Item]:
    """An item for each image with a mask."""
    return list(masked_images(folder, source))
