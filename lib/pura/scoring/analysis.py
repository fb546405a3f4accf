"""Several trackers side by side: seeds grouped, and differences from a baseline with their intervals."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pura.datasets.ground_truth import GroundTruth
from pura.datasets.rules import Measure
from pura.errors import PuraError, unknown
from pura.media.tables import read_numbers
from pura.records import Record
from pura.scoring.intervals import FEWEST_SEQUENCES, interval_of_mean
from pura.scoring.result_files import find_results, results_folder
from pura.scoring.results import Scores, load_results, score_results
from pura.scoring.run_record import read_run_record

_REPEAT = r"[_-]seed[_-]?\d+|_jitter\d+"
_RUN_NUMBER = r"_0\d\d"


class Difference(NamedTuple):
    """A method's lead over the baseline, with its paired 95% interval."""

    value: float
    low: float
    high: float
    won: int  # sequences
    lost: int

    @property
    def verdict(self) -> str:
        if math.isnan(self.low):
            return "too few sequences"
        if self.low > 0:
            return "better"
        return "worse" if self.high < 0 else "no clear difference"

    def as_json(self) -> dict[str, Any]:
        return {key: None if math.isnan(value) else value for key, value in self._asdict().items()}


@dataclass(frozen=True)
class Method:
    """The mean of one tracker's runs, which are keyed by folder name."""

    name: str
    runs: dict[str, Scores]

    @property
    def scored(self) -> np.ndarray:
        """The sequences that every run has."""
        return np.all([run.scored for run in self.runs.values()], 0)

    def curve(self, measure: Measure, counts: np.ndarray | float = 1) -> np.ndarray:
        return np.mean([run.curve(measure, counts) for run in self.runs.values()], 0)

    def score(self, measure: Measure, counts: np.ndarray | float = 1) -> float:
        return float(measure.score(self.curve(measure, counts)))

    def deviation(self, measure: Measure) -> float:
        return float(np.std([run.score(measure) for run in self.runs.values()], ddof=1))

    def frames_per_second(self) -> float | None:
        """The rate by the `_time.txt` files beside its results, without each sequence's first frame."""
        files = [path.with_name(f"{path.stem}_time.txt") for run in self.runs.values() for path in run.results.files]
        times = [read_numbers(path)[1:] for path in files if path.exists()]
        seconds = np.concatenate([np.zeros(0), *times])
        return float((seconds > 0).sum() / seconds.sum()) if seconds.sum() > 0 else None

    @property
    def batch(self) -> int:
        """How many sequences shared a forward pass. Over 1, its times are shares of a batch's, and no latency."""
        return max(read_run_record(run.results.folder).get("batch", 1) for run in self.runs.values())

    def by_sequence(self, measure: Measure) -> np.ndarray:
        return np.mean([run.by_sequence(measure) for run in self.runs.values()], 0)

    def difference(self, baseline: "Method", measure: Measure) -> Difference:
        """This method's lead, with a paired 95% interval over the sequences that both have."""
        shared = self.scored & baseline.scored
        if not shared.any():
            raise PuraError(f"{self.name} and {baseline.name} have no sequence in common; choose another --baseline")
        count = int(shared.sum())
        value = self.score(measure, shared) - baseline.score(measure, shared)
        # The jackknife's pseudo-values. Where a score is the mean over the sequences, they are those sequences' gains.
        others = (shared & ~np.eye(len(shared), dtype=bool))[shared]
        without = measure.score(self.curve(measure, others)) - measure.score(baseline.curve(measure, others))
        low, high = interval_of_mean(value + (count - 1) * (without.mean() - without))
        gains = (self.by_sequence(measure) - baseline.by_sequence(measure))[shared].round(9)
        return Difference(value, low, high, int((gains > 0).sum()), int((gains < 0).sum()))


@dataclass(frozen=True)
class Analysis:
    """The scores of several methods on one benchmark."""

    truth: GroundTruth
    methods: list[Method]
    baseline: Method | None = None

    @property
    def measures(self) -> tuple[Measure, ...]:
        return self.truth.measures

    @property
    def success(self) -> Measure:
        return self.truth.rule.measures[-1]

    @property
    def ranking(self) -> list[Method]:
        return sorted(self.methods, key=lambda method: -method.score(self.success))

    @property
    def gaps(self) -> dict[str, str]:
        runs = (item for method in self.methods for item in method.runs.items())
        return {name: run.results.gaps for name, run in runs if run.results.gaps}

    @property
    def title(self) -> str:
        count = len(self.truth.labels)
        return f"{self.truth.title}, {count} {'sequence' if count == 1 else 'sequences'}" + (
            " (PARTIAL)" if self.gaps else ""
        )

    @property
    def notes(self) -> list[str]:
        notes = [f"PARTIAL: {name} has {gaps}." for name, gaps in self.gaps.items()] + self.truth.notes
        if self.baseline and len(self.truth.labels) < FEWEST_SEQUENCES:
            notes.append(f"An interval needs at least {FEWEST_SEQUENCES} sequences.")
        return notes

    def as_json(self) -> dict[str, Any]:
        return {name: self._entry(method, run) for method in self.methods for name, run in method.runs.items()}

    def _entry(self, method: Method, run: Scores) -> dict[str, Any]:
        def scores(counts: np.ndarray | float) -> dict[str, float]:
            return {measure.key: float(run.score(measure, counts)) for measure in self.measures}

        columns = {measure.key: run.by_sequence(measure).tolist() for measure in self.measures}
        entry: dict[str, Any] = {
            **scores(1),
            "method": method.name,
            "partial": bool(run.results.gaps),
            "missing": run.results.missing,
            "short": run.results.short,
            "notes": self.truth.notes,
            "attributes": {
                name: scores(has) for name, has in self.truth.attributes.items() if (has & run.scored).any()
            },
            "sequences": {
                name: {key: column[row] for key, column in columns.items()}
                for row, name in enumerate(self.truth.labels)
                if run.scored[row]
            },
        }
        if self.baseline and method is not self.baseline:
            differences = {
                measure.key: method.difference(self.baseline, measure).as_json() for measure in self.measures
            }
            entry["difference"] = {"baseline": self.baseline.name, **differences}
        return entry


def analyze(
    folders: Sequence[Path],
    truth: GroundTruth,
    baseline: str | None = None,
    prefixes: Sequence[str] = (),
    allow_partial: bool = False,
    names: Mapping[Path, str] | None = None,
) -> Analysis:
    """Score `folders`. With several `prefixes`, each folder is that many trackers. `names` are for display."""
    truth = _as_far_as_tracked(folders, truth)
    groups: dict[tuple[str, str], dict[str, Scores]] = defaultdict(dict)
    titles = {}
    by_folder = tracker_titles(folders, truth.dataset, names)
    for name, folder in folder_names(folders).items():
        title = by_folder[folder]
        for prefix in [*prefixes] or (None,):
            suffix = f":{prefix}" if len(prefixes) > 1 else ""
            scores = score_results(load_results(folder, truth, prefix, allow_partial), truth)
            titles[name + suffix] = title + suffix
            group = (title, "") if names else _what_repeats_share(title, scores.results.folder)
            groups[group[0] + suffix, group[1]][name + suffix] = scores
    group_names = [name for name, _ in groups]
    methods = []
    for (name, _), runs in groups.items():
        is_clear = len(runs) > 1 and group_names.count(name) == 1
        methods.append(Method(name if is_clear else " + ".join(titles[run] for run in runs), runs))
    return Analysis(truth, methods, _baseline(baseline, methods) if baseline else None)


def _as_far_as_tracked(folders: Sequence[Path], truth: GroundTruth) -> GroundTruth:
    """The labels, cut short if all folders were made with one `--max_frames`."""
    records = (read_run_record(results_folder(folder, truth.dataset)) for folder in folders)
    limits = {record.get("settings", {}).get("max_frames") for record in records}
    if len(limits) > 1:
        raise PuraError("these folders cover different frames; track them all with the same --max_frames")
    limit = next(iter(limits), None)
    return truth.shortened(limit) if limit else truth


def _what_repeats_share(title: str, folder: Path) -> tuple[str, str]:
    """A folder's title and the digest of its record, without that in which the repeats of one run differ.

    Without a record, nothing tells a run's number from an epoch's, so it stays in the title.
    """
    stored = read_run_record(folder)
    endings = f"{_REPEAT}|{_RUN_NUMBER}" if stored else _REPEAT
    record = Record.from_json(stored)
    settings = {key: value for key, value in record.settings.items() if key not in ("seed", "jitter")}
    return re.sub(f"({endings})+$", "", title, flags=re.IGNORECASE), replace(record, settings=settings).digest()


def tracker_titles(folders: Sequence[Path], dataset: str, names: Mapping[Path, str] | None = None) -> dict[Path, str]:
    """Names that tell the folders apart, without the data set's where OSTrack's scheme ends in it."""
    ending = re.compile(f"/{dataset}$", re.IGNORECASE)
    given = {_absolute(folder): name for folder, name in (names or {}).items()}
    titles = {}
    for name, folder in folder_names(folders).items():
        own = tracker_name(folder, dataset) if name.lower() == dataset else ending.sub("", name)
        titles[folder] = given.get(folder) or own
    return titles


def folders_by_benchmark(
    folders: Sequence[Path], truths: Sequence[GroundTruth], prefix: str | None
) -> list[list[Path]]:
    """A folder serves each benchmark that it has a folder for, or else the one of which it holds the largest part."""

    def coverage(folder: Path, truth: GroundTruth) -> tuple[float, int]:
        count = len(find_results(folder, truth, prefix))
        return count / len(truth.labels), count

    served: list[list[Path]] = [[] for _ in truths]
    for folder in folders:
        places = [at for at, truth in enumerate(truths) if results_folder(folder, truth.dataset) != folder]
        for at in places or [max(range(len(truths)), key=lambda at: coverage(folder, truths[at]))]:
            served[at].append(folder)
    for truth, found in zip(truths, served, strict=True):
        if not found:
            raise PuraError(f"no folder holds {truth.title} results; add one, or leave it out of --dataset_name")
    return served


def check_baseline_serves(
    baseline: str | None, folders: Sequence[Path], served: list[Path], truth: GroundTruth, names: Mapping[Path, str]
) -> None:
    """Raises `PuraError` if the baseline's folder has no results for this benchmark."""
    named = [folder for folder in folders if baseline in (names.get(folder), folder.name, str(folder))]
    if named and not set(named) & set(served):
        raise PuraError(f"the baseline {baseline} has no {truth.title} results; add them, or choose another --baseline")


def tracker_name(folder: Path, dataset: str) -> str:
    """The folder's name, or its parent's where OSTrack's scheme names it after the data set."""
    folder = _absolute(folder)
    return folder.parent.name if folder.name.lower() == dataset else folder.name


def folder_names(folders: Sequence[Path]) -> dict[str, Path]:
    """Each folder by its name, with as many parents as it takes to tell it from the others."""
    paths = list(dict.fromkeys(map(_absolute, folders)))

    def unique_name(path: Path) -> str:
        depth = 1
        while any(other != path and other.parts[-depth:] == path.parts[-depth:] for other in paths):
            depth += 1
        return Path(*path.parts[-depth:]).as_posix()

    return {unique_name(path): path for path in paths}


def _baseline(name: str, methods: list[Method]) -> Method:
    for method in methods:
        folders = [run.results.folder for run in method.runs.values()]
        if name in (method.name, *method.runs) or _absolute(Path(name)) in folders:
            return method
    raise unknown("baseline", name, [method.name for method in methods])


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100  (resolve() would rename a linked folder)
