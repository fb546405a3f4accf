"""Training material: sequences, labelled still pairs, and random patches of any still pair."""

import logging
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from pura.config import Data, Source
from pura.data.layouts import find_folders, has_target
from pura.data.sequence import Sequence
from pura.data.tables import read_numbers
from pura.data.tree import Entry, children, image_names
from pura.datasets.registry import BENCHMARKS, benchmark_of
from pura.errors import PuraError
from pura.progress import progress

log = logging.getLogger(__name__)
_MIN_STILL_SIZE = 0.012
_STILL_FOLDERS = ("visible", "infrared")
_PATCH_SIZES = (0.04, 0.3)


@dataclass(frozen=True)
class View:
    """A visible and a thermal image, either of which may be missing, and a box in them."""

    paths: tuple[Entry | None, Entry | None]
    box: np.ndarray
    box_is_relative: bool = False


@dataclass(frozen=True)
class Clip:
    first: View
    online: tuple[View, View]
    search: View
    target_absent: bool = False

    @property
    def is_still(self) -> bool:
        return self.first.box_is_relative


class Item(Protocol):
    """What is held back for validation as a whole: one sequence or one image."""

    def clip(self, rng: np.random.Generator, max_gap: int, want_absent: bool) -> Clip: ...


@dataclass(frozen=True)
class Pool:
    items: list[Item]
    ratio: float


class SequenceItem:
    def __init__(self, sequence: Sequence) -> None:
        self.sequence = sequence
        on_disk = sequence.labels.frames < len(sequence)
        self.frames, self.boxes = sequence.labels.frames[on_disk], sequence.labels.boxes[0][on_disk]
        self.shown = np.flatnonzero(has_target(self.boxes))
        self.hidden = np.flatnonzero(~has_target(self.boxes))

    def clip(self, rng: np.random.Generator, max_gap: int, want_absent: bool) -> Clip:
        first = rng.choice(self.shown)
        gaps = self.frames[self.shown] - self.frames[first]
        before, after = self.shown[(-max_gap <= gaps) & (gaps <= 0)], self.shown[(gaps >= 0) & (gaps <= max_gap)]
        online = self._view(rng.choice(before)), self._view(rng.choice(before))
        if want_absent and len(self.hidden):
            hidden = rng.choice(self.hidden)
            last_seen = self.boxes[self.shown[np.abs(self.shown - hidden).argmin()]]
            return Clip(self._view(first), online, View(self.sequence.paths(self.frames[hidden]), last_seen), True)
        return Clip(self._view(first), online, self._view(rng.choice(after)))

    def _view(self, row: int) -> View:
        return View(self.sequence.paths(self.frames[row]), self.boxes[row])


@dataclass(frozen=True)
class StillItem:
    paths: tuple[Entry, Entry]
    boxes: np.ndarray | None = None  # x, y, w, h as fractions of the image; without them, any patch is a target

    def clip(self, rng: np.random.Generator, max_gap: int, want_absent: bool) -> Clip:
        view = View(self.paths, _random_patch(rng) if self.boxes is None else rng.choice(self.boxes), True)
        return Clip(view, (view, view), view)


def gather(root: Entry, config: Data) -> tuple[list[Pool], list[Pool]]:
    """The training and the validation pools of every source."""
    training, validation, reasons = [], [], []
    for source in config.sources:
        items, reason = _items(root, source)
        if not items and source.path is not None:
            raise PuraError(f"no usable training sample: {reason}; correct data.sources")
        if not items:
            reasons.append(reason)
            continue
        order = np.random.default_rng(0).permutation(len(items))
        held = int(config.holdout * len(items))
        training.append(Pool([items[index] for index in order[held:]], source.ratio))
        if held:
            validation.append(Pool([items[index] for index in order[:held]], source.ratio))
        log.info("%s: %d for training, %d held back", source.kind, len(items) - held, held)
    if not training:
        raise PuraError(f"no usable training sample: {'; '.join(reasons)}; check --data_dir")
    for reason in reasons:
        log.warning("training without one source: %s", reason)
    return training, validation


def _items(root: Entry, source: Source) -> tuple[list[Item], str]:
    """A source's items, and the reason to give if there are none."""
    folder = root if source.path is None else root / source.path
    if not folder.is_dir():
        return [], f"{folder} is not a folder"
    if source.kind == "sequences":
        return _sequences(folder)
    stills = [item for found in find_folders(folder, _holds_stills, set()) for item in _stills(found, source.kind)]
    wanted = "visible/, infrared/ and labels/" if source.kind == "stills" else "visible/ and infrared/"
    return stills, f"{folder} has no still pairs in {wanted}"


def _sequences(root: Entry) -> tuple[list[Item], str]:
    items: list[Item] = []
    problems: Counter[str] = Counter()
    for folder in progress(
        BENCHMARKS["lasher"].split(root, benchmark_of, "train"), "reading labels", leave=False, delay=2
    ):
        benchmark = benchmark_of(folder)
        assert benchmark is not None
        try:
            item = SequenceItem(benchmark.open(folder, allow_single_modality=True))
        except PuraError as error:
            log.warning("left out: %s", error)
            problems["cannot be read"] += 1
            continue
        if len(item.shown):
            items.append(item)
        else:
            problems["have only empty boxes"] += 1
    found = " and ".join(f"{count} sequences in {root} {problem}" for problem, count in problems.items())
    return items, found or f"{root} has no training sequences (folders of frames with a label file)"


def _holds_stills(folder: Entry) -> bool:
    return children(folder).keys() >= set(_STILL_FOLDERS) and benchmark_of(folder) is None


def _stills(folder: Entry, kind: str) -> list[Item]:
    entries = children(folder)
    visible, thermal = (
        {Path(name).stem.lower(): entries[modality] / name for name in image_names(entries[modality])}
        for modality in _STILL_FOLDERS
    )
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


def _random_patch(rng: np.random.Generator) -> np.ndarray:
    size = np.exp(rng.uniform(*np.log(_PATCH_SIZES)) + rng.normal(0, 0.3) * np.array([1, -1])).clip(0.02, 0.6)
    return np.concatenate([rng.uniform(0.1, 0.9 - size), size])
