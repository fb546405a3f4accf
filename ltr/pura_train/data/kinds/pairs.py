"""Aligned visible and thermal stills: with boxes in YOLO's format (`stills`), or any patch of them (`patches`)."""

from pathlib import Path

import numpy as np

from pura.config import Source
from pura.datasets.benchmark import split_folders
from pura.datasets.registry import benchmark_of
from pura.errors import PuraError
from pura.media.tables import read_numbers
from pura.media.tree import Entry, children, image_names
from pura_train.data.items import Item, StillItem

NEEDS = "still pairs in visible/ and infrared/, with labels/ for the kind stills"
_MIN_STILL_SIZE = 0.012
_STILL_FOLDERS = ("visible", "infrared")


def read(folder: Entry, source: Source) -> list[Item]:
    """An item for each aligned pair of images."""
    return [item for found in split_folders(folder, _holds_stills, "train") for item in _stills(found, source.kind)]


def _holds_stills(folder: Entry) -> bool:
    return children(folder).keys() >= set(_STILL_FOLDERS) and benchmark_of(folder) is None


def _images_by_stem(folder: Entry) -> dict[str, Entry]:
    return {Path(name).stem.lower(): folder / name for name in image_names(folder)}


def _stills(folder: Entry, kind: str) -> list[Item]:
    entries = children(folder)
    visible, thermal = (_images_by_stem(entries[modality]) for modality in _STILL_FOLDERS)
    pairs = {stem: (path, thermal[stem]) for stem, path in visible.items() if stem in thermal}
    if kind == "patches":
        return [StillItem(paths) for paths in pairs.values()]
    labels = children(entries["labels"]) if "labels" in entries else {}
    boxes = {stem: _yolo_boxes(labels[f"{stem}.txt"]) for stem in pairs if f"{stem}.txt" in labels}
    return [StillItem(pairs[stem], found) for stem, found in boxes.items() if len(found)]


def _yolo_boxes(path: Entry) -> np.ndarray:
    # Some published files run several boxes together on one line.
    numbers = read_numbers(path)
    if len(numbers) % 5 or not (np.abs(numbers.reshape(-1, 5)[:, 1:] - 0.5) <= 0.51).all():
        raise PuraError(f"{path}: write each box as class, cx, cy, w, h, in fractions of the image")
    boxes = numbers.reshape(-1, 5)[:, 1:]
    boxes[:, :2] -= boxes[:, 2:] / 2
    return boxes[boxes[:, 2:].min(1) >= _MIN_STILL_SIZE]
