"""Methods × data sets × corruptions × seeds: which runs that takes, and their scores."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pura.data.corruption import Corruption
from pura.data.sequence import Sequence
from pura.data.tree import Entry
from pura.datasets.ground_truth import GroundTruth, ground_truth_in
from pura.errors import PuraError
from pura.experiments.run import Run, RunFolder
from pura.experiments.tracker_specs import OwnTracker
from pura.experiments.workers import Job, failure_summary, open_benchmark
from pura.parameter.pura import TrackerParams
from pura.scoring.analysis import Analysis, Method
from pura.scoring.results import Results, load_results, score_results
from pura.tracker.adaptation import check_suits_trackers
from pura.tta.registry import method_named
from pura.tta.spec import MethodSpec

_POOLED_RULE = "rgbt234"


@dataclass(frozen=True)
class TestSet:
    truth: GroundTruth
    sequences: list[Sequence]

    @classmethod
    def open(cls, root: Entry, dataset: str) -> "TestSet":
        sequences, failed = open_benchmark(root, dataset)
        if failed:
            raise PuraError(failure_summary(failed))
        return cls(ground_truth_in(root, dataset), sequences)


@dataclass(frozen=True)
class Comparison:
    params: TrackerParams
    methods: list[MethodSpec]
    benchmarks: list[TestSet]
    conditions: list[Corruption]
    seeds: list[int]
    folder: Path

    def claim_jobs(self, overwrite: bool = False) -> list[Job]:
        for spec in self.methods:
            check_suits_trackers(spec.method)
        jobs = []
        for benchmark, folder in self._every_folder(self.methods):
            folder.claim([sequence.name for sequence in benchmark.sequences], overwrite)
            jobs += [Job(folder, sequence) for sequence in benchmark.sequences]
        return jobs

    def analysis(self, condition: Corruption, benchmarks: list[TestSet]) -> Analysis:
        """One benchmark by its own rule, or the sequences of several together by RGBT234's."""
        truth = benchmarks[0].truth if len(benchmarks) == 1 else _pooled_ground_truth(benchmarks)
        methods = []
        for spec in self.methods:
            runs = {}
            for seed in self._seeds(spec, condition):
                parts = [
                    load_results(self.run_folder(spec, condition, seed, benchmark).path, benchmark.truth, prefix="")
                    for benchmark in benchmarks
                ]
                results = parts[0] if len(parts) == 1 else _pooled_results(parts, benchmarks)
                runs[f"{spec.label}_seed{seed}"] = score_results(results, truth)
            methods.append(Method(spec.label, runs))
        return Analysis(truth, methods, next((method for method in methods if method.name == "none"), methods[0]))

    def cost(self, spec: MethodSpec) -> tuple[float, float]:
        """Frames a second, and the fraction of frames on which the method updated."""
        details = [folder.details(one.name) for among, folder in self._every_folder([spec]) for one in among.sequences]
        frames, seconds, updates = (np.sum([row[key] for row in details]) for key in ("frames", "seconds", "updates"))
        return float(frames / max(seconds, 1e-9)), float(updates / max(frames, 1))

    def _every_folder(self, methods: list[MethodSpec]) -> Iterator[tuple[TestSet, RunFolder]]:
        for spec in methods:
            for seed in self.seeds:
                for condition in self.conditions:
                    if seed in self._seeds(spec, condition):
                        yield from ((one, self.run_folder(spec, condition, seed, one)) for one in self.benchmarks)

    def _seeds(self, spec: MethodSpec, condition: Corruption) -> list[int]:
        return self.seeds if condition.severity or method_named(spec.method).is_random else self.seeds[:1]

    def run_folder(self, spec: MethodSpec, condition: Corruption, seed: int, benchmark: TestSet) -> RunFolder:
        dataset, loader = benchmark.truth.dataset, self.params.config.data.image_loader
        run = Run(
            OwnTracker(self.params.with_method(spec)), dataset, dataclasses.replace(condition, seed=seed), seed, loader
        )
        return RunFolder(self.folder / "runs" / condition.label / f"{spec.file_name}_seed{seed}" / dataset, run)


def _pooled_ground_truth(benchmarks: list[TestSet]) -> GroundTruth:
    labels = {f"{one.truth.dataset}/{name}": rows for one in benchmarks for name, rows in one.truth.labels.items()}
    return GroundTruth(_POOLED_RULE, labels, {}, mixture=" + ".join(one.truth.title for one in benchmarks))


def _pooled_results(parts: list[Results], benchmarks: list[TestSet]) -> Results:
    datasets = [benchmark.truth.dataset for benchmark in benchmarks]
    pairs = zip(datasets, parts, strict=True)
    boxes = {f"{dataset}/{name}": rows for dataset, part in pairs for name, rows in part.boxes.items()}
    return Results(parts[0].folder.parent, boxes, [], {})
