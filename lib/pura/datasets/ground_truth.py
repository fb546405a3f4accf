"""A benchmark's labels and attributes, from a data folder or from the `rgbt` package."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from pura.datasets.benchmark import Benchmark
from pura.datasets.layouts import Labels, has_target
from pura.datasets.locate import open_data
from pura.datasets.packaged import rgbt_files
from pura.datasets.registry import BENCHMARKS
from pura.datasets.rules import Measure, Rule
from pura.media.tree import Entry, children


@dataclass(frozen=True)
class GroundTruth:
    """The labels and attributes of the sequences that are scored."""

    dataset: str
    labels: dict[str, Labels]
    attributes: dict[str, np.ndarray]  # for each, which of the sequences have it
    mixture: str | None = None  # the title, where sequences of several benchmarks are scored by this one's rule
    max_frames: int | None = None  # where each sequence is cut short

    def shortened(self, count: int) -> "GroundTruth":
        """The labels of each sequence's first `count` frames, from the first labelled one."""
        labels = {name: rows.before(int(rows.frames[0]) + count) for name, rows in self.labels.items()}
        return replace(self, labels=labels, max_frames=count)

    @property
    def benchmark(self) -> Benchmark:
        return BENCHMARKS.named(self.dataset)

    @property
    def title(self) -> str:
        return self.mixture or self.benchmark.title

    @property
    def rule(self) -> Rule:
        return self.benchmark.rule

    @cached_property
    def measures(self) -> tuple[Measure, ...]:
        always_shown = all(has_target(labels.boxes).all() for labels in self.labels.values())
        return self.rule.measures + (() if always_shown else self.rule.when_absent)

    @property
    def notes(self) -> list[str]:
        cut = [f"Only the first {self.max_frames} frames of each sequence are scored."] if self.max_frames else []
        if self.mixture:
            return cut + [
                f"Not a benchmark's score: all sequences are scored together by {self.benchmark.title}'s rule."
            ]
        official = set(self.benchmark.official_names())
        title = self.benchmark.title
        shared = len(official & self.labels.keys())
        notes = cut + ([self.rule.note] if self.rule.note else [])
        if official and official != self.labels.keys():
            others = f", and {len(self.labels) - shared} others" if shared < len(self.labels) else ""
            notes.append(f"Not the benchmark's score: this is {shared} of {title}'s {len(official)} sequences{others}.")
        return notes


def load_ground_truth(dataset: str, data_dir: str | Path | None = None, toolkits: Sequence[Path] = ()) -> GroundTruth:
    """A benchmark's labels from `data_dir`, or else from the `rgbt` package."""
    benchmark = BENCHMARKS.named(dataset)
    entries = {name: entry for toolkit in toolkits for name, entry in children(toolkit).items()}
    if data_dir is not None or benchmark.packaged is None:
        return ground_truth_in(open_data(data_dir, benchmark.name), dataset, entries)
    folder = rgbt_files() / benchmark.packaged[1]
    labels = {name: benchmark.packaged_labels(folder, name) for name in benchmark.official_names()}
    return _with_attributes(benchmark, labels, entries)


def ground_truth_in(
    root: Entry, dataset: str, toolkit: dict[str, Entry] | None = None, only: set[str] | None = None
) -> GroundTruth:
    """The labels of the sequences under `root`, or of `only` some."""
    benchmark = BENCHMARKS.named(dataset)
    labels = {name: benchmark.labels(folder) for name, folder in benchmark.folders(root).items()}
    return _with_attributes(benchmark, labels, children(root) | (toolkit or {}), only)


def _with_attributes(
    benchmark: Benchmark, labels: dict[str, Labels], own: dict[str, Entry], only: set[str] | None = None
) -> GroundTruth:
    members = benchmark.attributes(list(labels), own)
    labels = {name: rows for name, rows in labels.items() if only is None or name in only}
    flags = {attribute: np.array([name in having for name in labels]) for attribute, having in members.items()}
    return GroundTruth(benchmark.name, labels, {attribute: has for attribute, has in flags.items() if has.any()})
