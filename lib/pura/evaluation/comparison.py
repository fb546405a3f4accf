"""Trackers × methods × data sets × conditions × seeds × first boxes: which runs that takes, and their scores."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pura.datasets.corruption import Corruption
from pura.datasets.ground_truth import GroundTruth
from pura.evaluation.comparison_rows import ComparedTracker
from pura.evaluation.run import Run
from pura.evaluation.run_folder import RunFolder
from pura.evaluation.test_sets import TestSet
from pura.evaluation.worker import Job
from pura.scoring.analysis import Analysis, Method
from pura.scoring.results import Results, load_results, score_results

_POOLED_RULE = "rgbt234"


@dataclass(frozen=True)
class Comparison:
    """Trackers and methods to compare, and where their results go."""

    rows: list[ComparedTracker]
    benchmarks: list[TestSet]
    conditions: list[Corruption]
    seeds: list[int]
    folder: Path
    repeats: int = 1  # the first from the labelled box, the others from jittered ones
    continual: bool = False
    names: Mapping[str, str] = field(default_factory=dict)  # for readers, by label

    def name_of(self, row: ComparedTracker) -> str:
        return self.names.get(row.label, row.label)

    @property
    def baseline(self) -> ComparedTracker:
        """The first row without adaptation, or else the first of all."""
        return next((row for row in self.rows if row.spec.label == "none"), self.rows[0])

    def jobs(self) -> list[Job]:
        for row in self.rows:
            row.spec.for_tracker()  # raises for a method that suits classifiers only
        folders = self._folders(self.rows, self.conditions)
        return [Job(folder, sequence) for benchmark, folder in folders for sequence in benchmark.sequences]

    def analysis(self, condition: Corruption, benchmarks: list[TestSet]) -> Analysis:
        """One benchmark by its own rule, or the sequences of several together by RGBT234's."""
        truth = benchmarks[0].truth if len(benchmarks) == 1 else _pooled_ground_truth(benchmarks)
        methods = []
        for row in self.rows:
            runs = {}
            for seed, jitter in self.draws(row, condition):
                folders = [self.run_folder(row, condition, seed, benchmark, jitter) for benchmark in benchmarks]
                parts = [
                    load_results(folder.path, benchmark.truth, prefix="")
                    for folder, benchmark in zip(folders, benchmarks, strict=True)
                ]
                results = parts[0] if len(parts) == 1 else _pooled_results(parts, benchmarks)
                runs[f"{row.label}{_ending(seed, jitter)}"] = score_results(results, truth)
            methods.append(Method(self.name_of(row), runs))
        return Analysis(truth, methods, methods[self.rows.index(self.baseline)])

    def cost(self, row: ComparedTracker) -> tuple[float, float]:
        """Frames a second, and the fraction of frames on which the method updated."""
        details = self.details(row, self.conditions)
        frames = sum(entry["frames"] for entry in details)
        seconds = sum(entry["seconds"] for entry in details)
        updates = sum(entry["updates"] for entry in details)
        return frames / max(seconds, 1e-9), updates / max(frames, 1)

    def details(self, row: ComparedTracker, conditions: list[Corruption]) -> list[dict[str, Any]]:
        """The contents of every `details/` file that a row has under these conditions."""
        return [
            folder.details(sequence.name)
            for benchmark, folder in self._folders([row], conditions)
            for sequence in benchmark.sequences
        ]

    def run_folder(
        self, row: ComparedTracker, condition: Corruption, seed: int, benchmark: TestSet, jitter: int = 0
    ) -> RunFolder:
        dataset = benchmark.truth.dataset
        run = Run(
            row.tracker,
            dataset,
            dataclasses.replace(condition, seed=seed),
            seed,
            jitter,
            benchmark.truth.max_frames,
            tuple(benchmark.truth.labels) if self.continual else (),
        )
        runs = self.folder / ("continual" if self.continual else "runs")
        return RunFolder(runs / condition.label / f"{row.file_name}{_ending(seed, jitter)}" / dataset, run)

    def _folders(
        self, rows: list[ComparedTracker], conditions: list[Corruption]
    ) -> Iterator[tuple[TestSet, RunFolder]]:
        for condition, row, benchmark in itertools.product(conditions, rows, self.benchmarks):
            for seed, jitter in self.draws(row, condition):
                yield benchmark, self.run_folder(row, condition, seed, benchmark, jitter)

    def draws(self, row: ComparedTracker, condition: Corruption) -> list[tuple[int, int]]:
        """Each run's seed and first box. Where nothing is random, one seed is enough."""
        is_random = self.continual or not condition.is_clean or row.spec.is_random
        seeds = self.seeds if is_random else self.seeds[:1]
        return list(itertools.product(seeds, range(self.repeats)))


def _ending(seed: int, jitter: int) -> str:
    return f"_seed{seed}" + (f"_jitter{jitter}" if jitter else "")


def _pooled_ground_truth(benchmarks: list[TestSet]) -> GroundTruth:
    labels = {
        f"{benchmark.truth.dataset}/{name}": rows
        for benchmark in benchmarks
        for name, rows in benchmark.truth.labels.items()
    }
    return GroundTruth(
        _POOLED_RULE,
        labels,
        {},
        mixture=" + ".join(benchmark.truth.title for benchmark in benchmarks),
        max_frames=benchmarks[0].truth.max_frames,
    )


def _pooled_results(parts: list[Results], benchmarks: list[TestSet]) -> Results:
    datasets = [benchmark.truth.dataset for benchmark in benchmarks]
    pairs = zip(datasets, parts, strict=True)
    boxes = {f"{dataset}/{name}": rows for dataset, part in pairs for name, rows in part.boxes.items()}
    return Results(parts[0].folder.parent, boxes, [], {})
