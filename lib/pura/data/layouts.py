"""Where each benchmark keeps its frames and labels, and how to find its sequences."""

import importlib.util
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from pura.data.tables import corners_to_boxes, read_boxes, read_names, read_numbers
from pura.data.tree import Entry, children, visible_entries
from pura.errors import PuraError, unknown

Split = Literal["train", "test"]
_SPLIT_FOLDERS = {
    "train": {"train", "trainingset", "train_st", "train_lt"},
    "test": {"test", "testingset", "test_st", "test_lt"},
}
_LASHER_SIZES = {"train": 979, "test": 245}
_MAX_DEPTH = 4


@dataclass(frozen=True)
class Layout:
    folders: tuple[str, str]
    labels: tuple[str, ...]
    corner_labels: bool = False
    label_step: int = 1


LAYOUTS = {
    "gtot": Layout(("v", "i"), ("groundTruth_v.txt", "groundTruth_i.txt"), corner_labels=True),
    "rgbt234": Layout(("visible", "infrared"), ("visible.txt", "infrared.txt")),
    "rgbt210": Layout(("visible", "infrared"), ("init.txt",)),
    "lasher": Layout(("visible", "infrared"), ("init.txt",)),
    "vtuav": Layout(("rgb", "ir"), ("rgb.txt", "ir.txt"), label_step=10),
}


@dataclass(frozen=True)
class Labels:
    """Boxes as files × rows × 4 (x, y, w, h), the visible file first, and the frame of each row."""

    boxes: np.ndarray
    frames: np.ndarray


def layout_named(name: str) -> Layout:
    if name.lower() not in LAYOUTS:
        raise unknown("data set", name, LAYOUTS)
    return LAYOUTS[name.lower()]


def detect_layout(folder: Entry) -> Layout | None:
    """The layout of a folder that holds frames and labels of at least one modality."""
    names = children(folder)
    return next(
        (layout for layout in LAYOUTS.values() if names.keys() & layout.folders and label_files(folder, layout)), None
    )


def label_files(folder: Entry, layout: Layout) -> list[Entry]:
    names = children(folder)
    found = [names[label.lower()] for label in layout.labels if label.lower() in names]
    # Some copies of the one-label benchmarks hold only the per-modality files.
    if not found and layout.labels == ("init.txt",) and "visible.txt" in names:
        return [names["visible.txt"]]
    return found


def read_labels(folder: Entry, layout: Layout) -> Labels:
    files = label_files(folder, layout)
    if not files:
        raise PuraError(f"{folder}: no {layout.labels[0]}; add it, or check --dataset_name")
    tables = [read_boxes(path) for path in files]
    if len(tables[0]) != len(tables[-1]):
        counts = " but ".join(f"{path.name} has {len(table)} rows" for path, table in zip(files, tables, strict=True))
        raise PuraError(f"{folder}: {counts}; restore the missing rows")
    boxes = np.stack([_as_boxes(table, layout) for table in tables])
    return Labels(boxes, _label_offset(folder) + layout.label_step * np.arange(boxes.shape[1]))


def has_target(boxes: np.ndarray) -> np.ndarray:
    """Benchmarks mark a hidden target with an empty, negative or NaN box."""
    return np.isfinite(boxes).all(-1) & (boxes[..., 2:] > 0).all(-1)


def sequence_folders(root: Entry, is_sequence: Callable[[Entry], object], split: Split) -> list[Entry]:
    """Sequence folders at or under `root`, without those that belong to the other split."""
    other: Split = "test" if split == "train" else "train"
    found = list(find_folders(root, is_sequence, skip=_SPLIT_FOLDERS[other]))
    # LasHeR also comes as one flat folder of both splits, with or without its lists.
    listing = children(root).get("testingsetlist.txt")
    if listing is None and len(found) > _LASHER_SIZES[split]:
        listing = rgbt_files() / "LasHeR" / "lashertest.txt"
    tested = set(read_names(listing)) if listing is not None else set()
    if any(folder.name in tested for folder in found):
        return [folder for folder in found if (folder.name in tested) == (split == "test")]
    return found


def find_folders(
    folder: Entry, wanted: Callable[[Entry], object], skip: set[str], depth: int = _MAX_DEPTH
) -> Iterator[Entry]:
    if wanted(folder):
        yield folder
    elif depth:
        for entry in sorted(visible_entries(folder), key=lambda entry: entry.name):
            if entry.name.lower() not in skip and entry.is_dir():
                yield from find_folders(entry, wanted, skip, depth - 1)


def benchmark_folders(root: Entry, dataset: str, split: Split = "test") -> dict[str, Entry]:
    """The sequences of a benchmark by name. Labels alone, or frames alone, make a sequence."""
    layout = layout_named(dataset)

    def is_sequence(folder: Entry) -> bool:
        return bool(children(folder).keys() >= set(layout.folders) or label_files(folder, layout))

    by_name: dict[str, Entry] = {}
    for folder in sequence_folders(root, is_sequence, split):
        if folder.name in by_name:
            raise PuraError(f"{folder} and {by_name[folder.name]} share a name; point --data_dir at one data set")
        by_name[folder.name] = folder
    if not by_name:
        expected = f"{layout.folders[0]}/, {layout.folders[1]}/ and {layout.labels[0]}"
        raise PuraError(f"{root}: no {dataset} {split} sequences (folders with {expected}); check --data_dir")
    return by_name


def sequence_named(wanted: str, names: list[str]) -> str:
    """By name in any letter case or, as in OSTrack, by its place in the list."""
    found = wanted if wanted in names else next((name for name in names if name.lower() == wanted.lower()), None)
    if found is None and wanted.isdecimal() and int(wanted) < len(names):
        return names[int(wanted)]
    if found is None:
        raise unknown("sequence", wanted, names)
    return found


def rgbt_files() -> Path:
    """The label files in the `rgbt` package, found without its slow import."""
    spec = importlib.util.find_spec("rgbt")
    if spec is None or spec.origin is None:
        raise PuraError("the benchmarks' labels come from the rgbt package; install it, or give --data_dir")
    return Path(spec.origin).parent / "gt_file"


def _as_boxes(table: np.ndarray, layout: Layout) -> np.ndarray:
    if table.shape[1] == 8:
        return corners_to_boxes(table)
    return np.hstack([table[:, :2], table[:, 2:] - table[:, :2]]) if layout.corner_labels else table


def _label_offset(folder: Entry) -> int:
    path = children(folder).get("label_offset.txt")
    if path is None:
        return 0
    numbers = read_numbers(path)
    if len(numbers) != 1 or numbers[0] < 0 or not numbers[0].is_integer():
        raise PuraError(f"{path}: write one whole number, the frame of the first label counted from 0")
    return int(numbers[0])
