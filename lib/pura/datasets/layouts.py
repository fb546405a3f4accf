"""Where a sequence's folder keeps its frames and labels, and finding such folders."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from pura.errors import PuraError, unknown
from pura.media.tables import corners_to_boxes, read_boxes, read_numbers
from pura.media.tree import Entry, children, visible_entries

_MAX_DEPTH = 4
_FINGERPRINT_ROWS = 20


@dataclass(frozen=True)
class Labels:
    """Boxes as files × rows × 4 (x, y, w, h), the visible file first, and the frame of each row."""

    boxes: np.ndarray
    frames: np.ndarray
    bounds: tuple[int, int] | None = None  # the image's size, where boxes are cut to it for scoring
    absent: np.ndarray | None = None  # for each row, where a benchmark flags absence apart from its boxes

    def before(self, frame: int) -> "Labels":
        """The rows of the frames before this one."""
        return self.rows(self.frames < frame)

    def rows(self, chosen: np.ndarray | slice) -> "Labels":
        absent = None if self.absent is None else self.absent[chosen]
        return Labels(self.boxes[:, chosen], self.frames[chosen], self.bounds, absent)

    def nearest_box(self, frame: int) -> np.ndarray:
        """The box of the labelled frame that is nearest to this one, and shows the target."""
        distances = np.where(has_target(self.boxes[0]), np.abs(self.frames - frame), np.inf)
        return np.nan_to_num(self.boxes[0, distances.argmin()])

    def fingerprint(self) -> str:
        """Tells two sequences of one name apart, and is the same for a copy in another layout."""
        start = np.nan_to_num(self.boxes[0, :_FINGERPRINT_ROWS]).round().tolist()
        return hashlib.sha256(repr(start).encode()).hexdigest()[:8]


@dataclass(frozen=True)
class Layout:
    """Where a sequence's folder keeps its frames and its labels.

    Attributes:
        folders: The names of the visible and the thermal folder.
        labels: The names of the label files, the visible one first.
        other_labels: What some copies hold in their place.
        corner_labels: Whether a row is x1, y1, x2, y2, and not x, y, w, h.
        label_step: The number of frames from one row to the next.
    """

    folders: tuple[str, str]
    labels: tuple[str, ...]
    other_labels: tuple[str, ...] = ()
    corner_labels: bool = False
    label_step: int = 1

    def label_files(self, folder: Entry) -> list[Entry]:
        entries = children(folder)
        usual, other = (
            [entries[name.lower()] for name in names if name.lower() in entries]
            for names in (self.labels, self.other_labels)
        )
        return usual or other

    def read_labels(self, folder: Entry) -> Labels:
        files = self.label_files(folder)
        if not files:
            raise PuraError(f"{folder}: no {self.labels[0]}; add it, or check --dataset_name")
        return self.labels_from(files, folder)

    def labels_from(self, files: list[Entry], folder: Entry) -> Labels:
        tables = [read_boxes(path) for path in files]
        if len(tables[0]) != len(tables[-1]):
            counts = " but ".join(f"{path.name} has {len(rows)} rows" for path, rows in zip(files, tables, strict=True))
            raise PuraError(f"{folder}: {counts}; restore the missing rows")
        boxes = np.stack([self._as_boxes(table) for table in tables])
        return Labels(boxes, _label_offset(folder) + self.label_step * np.arange(boxes.shape[1]))

    def _as_boxes(self, table: np.ndarray) -> np.ndarray:
        if table.shape[1] == 8:
            return corners_to_boxes(table)
        return np.hstack([table[:, :2], table[:, 2:] - table[:, :2]]) if self.corner_labels else table


def has_target(boxes: np.ndarray) -> np.ndarray:
    """Benchmarks mark a hidden target with an empty, negative or NaN box."""
    return np.isfinite(boxes).all(-1) & (boxes[..., 2:] > 0).all(-1)


def find_folders(
    folder: Entry,
    wanted: Callable[[Entry], object],
    skip: Callable[[str], object] = lambda name: False,
    depth: int = _MAX_DEPTH,
) -> Iterator[Entry]:
    """The `wanted` folders at or under `folder`, down to `depth`, in the order of their names."""
    if wanted(folder):
        yield folder
    elif depth:
        for entry in sorted(visible_entries(folder), key=lambda entry: entry.name):
            if not skip(entry.name.lower()) and entry.is_dir():
                yield from find_folders(entry, wanted, skip, depth - 1)


def sequence_named(wanted: str, names: list[str]) -> str:
    """The sequence that is meant: by its name in any letter case or, as in OSTrack, by its place in the list."""
    if wanted in names:
        return wanted
    found = next((name for name in names if name.lower() == wanted.lower()), None)
    if found is None and wanted.isdecimal() and int(wanted) < len(names):
        return names[int(wanted)]
    if found is None:
        raise unknown("sequence", wanted, names)
    return found


def _label_offset(folder: Entry) -> int:
    path = children(folder).get("label_offset.txt")
    if path is None:
        return 0
    numbers = read_numbers(path)
    if len(numbers) != 1 or numbers[0] < 0 or not numbers[0].is_integer():
        raise PuraError(f"{path}: write one whole number, the frame of the first label counted from 0")
    return int(numbers[0])
