"""What the readers of labelled still images share."""

from collections.abc import Iterator
from pathlib import PurePosixPath

import numpy as np
from numpy.typing import ArrayLike

from pura.config import Source
from pura.datasets.benchmark import names_other_split
from pura.datasets.sequence import Frame
from pura.errors import PuraError
from pura.media.tree import IMAGE_SUFFIXES, Entry, visible_entries
from pura_train.data.items import Item, StillItem

_DEPTH = 4
_MIN_SIDE = 8  # pixels


def files_in(folder: Entry, suffixes: tuple[str, ...], depth: int = _DEPTH) -> Iterator[Entry]:
    """The files with one of the `suffixes`, in a folder and down to `depth` below it, outside test splits."""
    for entry in sorted(visible_entries(folder), key=lambda entry: entry.name):
        if entry.name.lower().endswith(suffixes):
            yield entry
        elif depth and entry.is_dir() and not names_other_split(entry.name, "train"):
            yield from files_in(entry, suffixes, depth - 1)


def stem_of(name: str) -> str:
    """A file's name in lower case, without its folders and suffix."""
    return PurePosixPath(name.replace("\\", "/")).stem.lower()


class ImageIndex:
    """A folder's images by name alone, since label files give paths on their author's computer."""

    def __init__(self, folder: Entry) -> None:
        self.images: dict[str, list[Entry]] = {}
        for path in files_in(folder, IMAGE_SUFFIXES):
            self.images.setdefault(stem_of(path.name), []).append(path)

    def find(self, name: str, labels: Entry) -> Entry | None:
        found = self.images.get(stem_of(name), [])
        if len(found) > 1:
            found = [
                path for path in found if path.name.lower() == PurePosixPath(name.replace("\\", "/")).name.lower()
            ] or found
        if len(found) > 1:
            ending = name.replace("\\", "/").lower().lstrip("./")
            found = [path for path in found if str(path).lower().endswith(f"/{ending}")]
            if len(found) != 1:
                raise PuraError(f"{labels}: {name} fits several images; give the source a folder with one of them")
        return found[0] if found else None


def as_stream(image: Entry, source: Source) -> tuple[Frame | None, Frame | None]:
    """An image as the visible or the thermal one of a pair, as the source says."""
    return (image, None) if source.stream == "visible" else (None, image)


def still_with_boxes(image: Entry, boxes: ArrayLike, size: ArrayLike, source: Source) -> list[Item]:
    """One item, or none if no box (x, y, w, h in pixels) is large enough."""
    pixels = np.array(boxes, float).reshape(-1, 4)
    usable = pixels[np.isfinite(pixels).all(1) & (pixels[:, 2:].min(1) >= _MIN_SIDE)]
    width, height = np.asarray(size, float)
    return [StillItem(as_stream(image, source), usable / np.tile(size, 2), width / height)] if len(usable) else []
