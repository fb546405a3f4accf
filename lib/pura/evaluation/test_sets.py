"""Opening a benchmark's test sequences."""

import logging
from dataclasses import dataclass
from pathlib import Path

from pura.datasets.ground_truth import GroundTruth, ground_truth_in
from pura.datasets.layouts import sequence_named
from pura.datasets.locate import open_data
from pura.datasets.missing import Missing
from pura.datasets.registry import BENCHMARKS
from pura.datasets.sequence import Sequence
from pura.errors import PuraError, some
from pura.media.tree import Entry
from pura.progress import progress
from pura.tracker.spec import TrackerSpec

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DataSelection:
    """Where the sequences are, and which of them are wanted."""

    folder: Path | None
    use_lmdb: bool = False
    only: list[str] | None = None

    def root(self, dataset: str) -> Entry:
        return open_data(self.folder, dataset, self.use_lmdb)


@dataclass(frozen=True)
class TestSet:
    """A benchmark's test sequences with their labels."""

    truth: GroundTruth
    sequences: list[Sequence]
    all_names: list[str]  # also of those that are not wanted

    @classmethod
    def open(cls, data: DataSelection, dataset: str, max_frames: int | None = None) -> "TestSet":
        root = data.root(dataset)
        sequences, failed = open_benchmark(root, dataset, data.only)
        if failed:
            raise PuraError(failure_summary(failed))
        truth = ground_truth_in(root, dataset, only={sequence.name for sequence in sequences})
        if max_frames:
            sequences = [sequence.shortened(max_frames) for sequence in sequences]
            truth = truth.shortened(max_frames)
        return cls(truth, sequences, list(BENCHMARKS.named(dataset).folders(root)))


def open_benchmark(root: Entry, dataset: str, only: list[str] | None = None) -> tuple[list[Sequence], list[str]]:
    """The test sequences, longest first, and the names of those that cannot be opened."""
    benchmark = BENCHMARKS.named(dataset)
    folders = benchmark.folders(root)
    if only:
        folders = {name: folders[name] for name in (sequence_named(wanted, list(folders)) for wanted in only)}
    sequences, failed = [], []
    for name, folder in progress(folders.items(), "listing", leave=False, delay=2):
        try:
            sequences.append(benchmark.open(folder))
        except PuraError as error:
            log.error("%s", error)
            failed.append(name)
    return sorted(sequences, key=len, reverse=True), failed


def failure_summary(failed: list[str]) -> str:
    """One line that names the failed sequences."""
    return f"{len(failed)} failed ({some(dict.fromkeys(failed))}); fix the causes above and run the command again"


def check_can_go_missing(missing: Missing, sequences: list[Sequence], all_names: list[str]) -> None:
    """Raises `PuraError` unless some sequence has two streams, and the pattern's names exist."""
    missing.check(all_names)
    lone = [sequence.name for sequence in sequences if len(sequence.streams) == 1]
    if len(lone) == len(sequences):
        raise PuraError("--missing takes one of two streams away, and these sequences have one; leave it out")
    if lone:
        log.warning("--missing leaves the sequences with one stream as they are: %s", some(lone, 5))


def warn_if_trained_on(tracker: TrackerSpec, sequences: list[Sequence]) -> None:
    """Warns of test sequences that the tracker's weights list as training data."""
    trained = tracker.trained_on()
    seen = [sequence.name for sequence in sequences if trained.get(sequence.name) == sequence.labels.fingerprint()]
    if seen:
        log.warning("%s was trained on %s, so the scores there are too high", tracker.name, some(seen, 5))
