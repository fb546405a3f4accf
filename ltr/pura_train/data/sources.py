"""Finding the training material in a folder."""

import hashlib
import logging
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from pura.config import Data, Source
from pura.data.layouts import Labels, find_folders, has_target
from pura.data.sequence import Sequence
from pura.data.tables import read_numbers
from pura.data.tree import Entry, children, image_names
from pura.data.video import VideoFrame
from pura.datasets.benchmark import split_folders
from pura.datasets.registry import BENCHMARKS, benchmark_named, benchmark_of
from pura.errors import PuraError, some
from pura.progress import progress
from pura_train.data.items import FrameItem, Item, Pool, SequenceItem, StillItem

log = logging.getLogger(__name__)
_MIN_STILL_SIZE = 0.012
_STILL_FOLDERS = ("visible", "infrared")


def gather(
    root: Entry, config: Data, dataset: str | None = None, must_validate: bool = False
) -> tuple[list[Pool], list[Pool]]:
    """The training and the validation pools of every source. With `dataset`, sequences are read in its layout."""
    training, validation, reasons = [], [], []
    for source in config.sources:
        items, reason = _items(root, source, dataset)
        if not items and source.path is not None:
            raise PuraError(f"no usable training sample: {reason}; correct data.sources")
        if not items:
            reasons.append(reason)
            continue
        kept, held = _split(items, config.holdout, must_validate)
        if config.validate_on_test and source.kind == "sequences":
            held += _test_sequences(root if source.path is None else root / source.path, dataset)
        training.append(Pool(kept, source.ratio))
        if held:
            validation.append(Pool(held, source.ratio))
        log.info("%s in %s: %d for training, %d held back", source.kind, source.path or root, len(kept), len(held))
    if not training:
        raise PuraError(f"no usable training sample: {'; '.join(reasons)}; check --data_dir")
    for reason in reasons:
        log.warning("training without one source: %s", reason)
    return training, validation


def _split(items: list[Item], holdout: float, must_validate: bool) -> tuple[list[Item], list[Item]]:
    """Those for training and for validation. If need be, the only sequence gives up its last third."""
    if must_validate and len(items) == 1 and isinstance(only := items[0], SequenceItem | FrameItem):
        sequence, labels = only.sequence, only.sequence.labels
        shown = labels.frames[has_target(labels.boxes[0]) & (labels.frames < len(sequence))]
        if len(shown) >= 6:
            start = int(shown[2 * len(shown) // 3])
            later = Labels(labels.boxes[:, labels.frames >= start], labels.frames[labels.frames >= start])
            kind = type(only)
            return [kind(sequence.shortened(start - int(labels.frames[0])))], [kind(replace(sequence, labels=later))]
    order = np.random.default_rng(0).permutation(len(items))
    held = max(int(holdout * len(items)), must_validate and len(items) > 1)
    return [items[index] for index in order[held:]], [items[index] for index in order[:held]]


def _test_sequences(root: Entry, dataset: str | None) -> list[Item]:
    benchmark = benchmark_named(dataset or "lasher")
    trained = {folder.name for folder in benchmark.find(root, "train")}
    tested = [folder for folder in benchmark.find(root, "test") if folder.name not in trained]
    if not tested:
        log.warning("%s has no test split, so there is no validation", root)
    return [item for folder in tested if len((item := SequenceItem(benchmark.open(folder))).shown)]


def sequences_in(pools: list[Pool]) -> list[Sequence]:
    return [item.sequence for pool in pools for item in pool.items if isinstance(item, SequenceItem | FrameItem)]


def fingerprint(pools: list[Pool]) -> str:
    """Of the labels and images, so that a resumed run notices other data."""
    parts: list[object] = [(one.fingerprint(), one.labels.boxes.tobytes()) for one in sequences_in(pools)]
    for still in (item for pool in pools for item in pool.items if isinstance(item, StillItem)):
        sizes = [path.stat().st_size for path in still.paths if path and not isinstance(path, VideoFrame)]
        parts.append((sizes, None if still.boxes is None else still.boxes.tobytes()))
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _items(root: Entry, source: Source, dataset: str | None) -> tuple[list[Item], str]:
    """A source's items, and the reason to give if there are none."""
    folder = root if source.path is None else root / source.path
    if not folder.is_dir():
        return [], f"{folder} is not a folder"
    if source.kind in ("sequences", "frames"):
        named = {part.lower() for part in (dataset or "", root.name, *Path(source.path or "").parts)}
        sequences, reason = _sequences(folder, dataset, named)
        return [item if source.kind == "sequences" else FrameItem(item.sequence) for item in sequences], reason
    stills = [item for found in find_folders(folder, _holds_stills) for item in _stills(found, source.kind)]
    wanted = "visible/, infrared/ and labels/" if source.kind == "stills" else "visible/ and infrared/"
    return stills, f"{folder} has no still pairs in {wanted}"


def _sequences(root: Entry, dataset: str | None, named: set[str]) -> tuple[list[SequenceItem], str]:
    items = []
    problems: Counter[str] = Counter()
    counts: Counter[str] = Counter()
    folders = benchmark_named(dataset).find(root, "train") if dataset else split_folders(root, benchmark_of, "train")
    for folder in progress(folders, "reading labels", leave=False, delay=2):
        benchmark = benchmark_named(dataset) if dataset else benchmark_of(folder)
        assert benchmark is not None
        try:
            item = SequenceItem(benchmark.open(folder, allow_single_modality=True))
        except PuraError as error:
            log.warning("left out: %s", error)
            problems["cannot be read"] += 1
            continue
        tested_by = [one for one in BENCHMARKS.values() if one.is_official(folder.name, item.sequence.labels)]
        if tested_by and not any(one.name in named and not one.has_training_split for one in tested_by):
            problems[f"belong to {tested_by[0].title}'s test set"] += 1
        elif len(item.shown):
            items.append(item)
            counts[Path(str(folder).removeprefix(str(root)).lstrip("/")).parent.as_posix()] += 1
        else:
            problems["have only empty boxes"] += 1
    found = " and ".join(f"{count} sequences in {root} {problem}" for problem, count in problems.items())
    if counts.keys() - {"."}:
        log.info("sequences: %s", some(f"{count} in {name}" for name, count in counts.items()))
    if items and found:
        log.warning("left out: %s", found)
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
