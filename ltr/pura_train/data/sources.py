"""Finding the training material in a folder."""

import hashlib
import logging
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from pura.config import Data, Source
from pura.datasets.benchmark import Benchmark, split_folders
from pura.datasets.custom import LabelledFolder
from pura.datasets.layouts import Labels, has_target
from pura.datasets.registry import BENCHMARKS, benchmark_of
from pura.datasets.sequence import Sequence
from pura.errors import PuraError, some
from pura.media.tree import Entry, children
from pura.media.video import VideoFrame
from pura.progress import progress
from pura_train.data.items import FrameItem, Item, Pool, SequenceItem, StillItem
from pura_train.data.kinds.registry import KINDS, SEQUENCE_KINDS

log = logging.getLogger(__name__)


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
        kept, held = _split(items, config.holdout if source.holdout is None else source.holdout, must_validate)
        if config.validate_on_test and source.kind == "sequences":
            held += _test_sequences(root if source.path is None else root / source.path, dataset)
        training.append(Pool(kept, source.ratio))
        if held:
            validation.append(Pool(held, source.ratio))
        log.info("%s in %s: %d for training, %d for validation", source.kind, source.path or root, len(kept), len(held))
    if not training:
        raise PuraError(f"no usable training sample: {'; '.join(reasons)}; check --data_dir")
    for reason in reasons:
        log.warning("training without one source: %s", reason)
    return training, validation


def _split(items: list[Item], holdout: float, must_validate: bool) -> tuple[list[Item], list[Item]]:
    """The items for training and for validation. If need be, the only sequence gives up its last third."""
    if must_validate and len(items) == 1 and isinstance(only := items[0], SequenceItem | FrameItem):
        sequence = only.sequence
        labels = only.sequence.labels
        shown = labels.frames[has_target(labels.boxes[0]) & (labels.frames < len(sequence))]
        if len(shown) >= 6:
            start = int(shown[2 * len(shown) // 3])
            later = Labels(labels.boxes[:, labels.frames >= start], labels.frames[labels.frames >= start])
            kind = type(only)
            return [kind(sequence.shortened(start - int(labels.frames[0])))], [kind(replace(sequence, labels=later))]
    order = np.random.default_rng(0).permutation(len(items))
    least = 1 if must_validate and len(items) > 1 else 0
    held = max(int(holdout * len(items)), least)
    return [items[index] for index in order[held:]], [items[index] for index in order[:held]]


def _test_sequences(root: Entry, dataset: str | None) -> list[Item]:
    benchmark = BENCHMARKS.named(dataset or "lasher")
    trained = {folder.name for folder in benchmark.find(root, "train")}
    tested = [folder for folder in benchmark.find(root, "test") if folder.name not in trained]
    if not tested:
        log.warning("%s has no test split, so there is no validation", root)
    items = [SequenceItem(benchmark.open(folder)) for folder in tested]
    return [item for item in items if len(item.shown)]


def sequences_in(pools: list[Pool]) -> list[Sequence]:
    """The sequences that the pools draw from."""
    return [item.sequence for pool in pools for item in pool.items if isinstance(item, SequenceItem | FrameItem)]


def fingerprint(pools: list[Pool]) -> str:
    """A digest of the labels and images, so that a resumed run notices other data."""
    parts: list[object] = [
        (sequence.coarse_fingerprint(), sequence.labels.boxes.tobytes()) for sequence in sequences_in(pools)
    ]
    for still in (item for pool in pools for item in pool.items if isinstance(item, StillItem)):
        sizes = [path.stat().st_size for path in still.paths if path and not isinstance(path, VideoFrame)]
        parts.append((sizes, None if still.boxes is None else still.boxes.tobytes()))
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _items(root: Entry, source: Source, dataset: str | None) -> tuple[list[Item], str]:
    """A source's items, and the reason to give if there are none."""
    folder = root if source.path is None else root / source.path
    if not folder.is_dir():
        return [], f"{folder} is not a folder"
    if source.kind in SEQUENCE_KINDS:
        named = {part.lower() for part in (dataset or "", root.name, *Path(source.path or "").parts)}
        sequences, reason = _sequences(folder, dataset, named)
        return [item if source.kind == "sequences" else FrameItem(item.sequence) for item in sequences], reason
    kind = KINDS.named(source.kind)
    return kind.read(folder, source), f"{folder} has no {kind.needs.removeprefix('a ')}"


def _training_folders(root: Entry, dataset: str | None) -> list[Entry]:
    """A description says that the data is a custom set. Without one, each folder may be in any layout."""
    if dataset or "dataset.yaml" in children(root):
        return BENCHMARKS.named(dataset or "custom").find(root, "train")
    with progress(desc="listing", unit="folder", leave=False, delay=2) as bar:

        def is_sequence(folder: Entry) -> bool:
            bar.update()
            return benchmark_of(folder) is not None

        return split_folders(root, is_sequence, "train")


def _sequences(root: Entry, dataset: str | None, named: set[str]) -> tuple[list[SequenceItem], str]:
    items = []
    problems: Counter[str] = Counter()
    counts: Counter[str] = Counter()
    folders = _training_folders(root, dataset)
    for folder in progress(folders, "reading labels", leave=False, delay=2):
        benchmark = (
            BENCHMARKS.named(dataset or "custom")
            if dataset or isinstance(folder, LabelledFolder)
            else benchmark_of(folder)
        )
        assert benchmark is not None
        try:
            item = SequenceItem(benchmark.open(folder, allow_single_modality=True))
        except PuraError as error:
            log.warning("left out: %s", error)
            problems["cannot be read"] += 1
            continue
        tested_by = [other for other in BENCHMARKS.values() if other.is_official(folder, item.sequence.labels)]
        if tested_by and not any(_is_asked_for(other, named) for other in tested_by):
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


def _is_asked_for(benchmark: Benchmark, named: set[str]) -> bool:
    """Whether the user has named a benchmark that has no training split, in order to train on it."""
    return not benchmark.has_training_split and any(name.startswith(benchmark.name) for name in named)
