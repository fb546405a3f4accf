"""Several streams in the shape of TRIBE's tables: methods against imbalance, and against domain."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from scipy.special import stdtrit

from pura.classification.figures import class_proportions, errors_by_domain
from pura.classification.streams import Stream
from pura.report.page import write_report
from pura.report.sweep import sweep_parts
from pura.report.table import Cell, Column, Number, Table, ranked
from pura.tta.spec import MethodSpec

_KEYS = ("error", "class_error")


Errors = dict[str, Any]  # one stream's errors, by method


class StreamKind(NamedTuple):
    """A protocol and an imbalance. Streams of one kind differ only in their seeds."""

    protocol: str
    imbalance: float

    @property
    def title(self) -> str:
        return f"GLI-TTA-{self.protocol}, imbalance {self.imbalance:g}"

    @property
    def file_name(self) -> str:
        return f"{self.protocol}_{self.imbalance:g}"


class StreamSetting(NamedTuple):
    """What tells one stream from another."""

    protocol: str  # F or V
    imbalance: float
    seed: int

    @property
    def kind(self) -> StreamKind:
        return StreamKind(self.protocol, self.imbalance)

    @property
    def folder(self) -> str:
        return f"{self.kind.file_name}_seed{self.seed}"


@dataclass(frozen=True)
class Summary:
    """The errors of several methods on several streams."""

    model: str
    notes: list[str]
    entries: dict[StreamSetting, Errors] = field(default_factory=dict)

    def as_json(self) -> dict[str, Any]:
        streams = [setting._asdict() | {"methods": methods} for setting, methods in self.entries.items()]
        return {"format": 1, "streams": streams}

    def by_imbalance(self) -> dict[str, Table]:
        """A table for each protocol, with a column for each imbalance."""
        columns: dict[str, dict[str, list[Errors]]] = {}
        for kind, runs in self._runs_by_kind().items():
            columns.setdefault(kind.protocol, {})[f"IF {kind.imbalance:g}"] = runs
        return {
            f"errors_{protocol}": self._table(f"GLI-TTA-{protocol}: error / mean class error", groups, _KEYS)
            for protocol, groups in columns.items()
        }

    def by_domain(self) -> dict[str, Table]:
        """A table for each kind of stream, with a column for each domain."""
        tables = {}
        for kind, runs in self._runs_by_kind().items():
            groups = {domain: [_in_domain(run, domain) for run in runs] for domain in _domains_of(runs[0])}
            groups["all"] = runs
            tables[f"domains_{kind.file_name}"] = self._table(f"{kind.title}: error by domain", groups, ["error"])
        return tables

    def sweep(self, methods: list[MethodSpec]) -> dict[str, Table | Figure]:
        """The scores of a sweep, with Student's interval over the seeds, if there are several."""
        scores = {}
        for kind, runs in self._runs_by_kind().items():
            errors = 100 * np.array([[run[spec.label]["error"] for run in runs] for spec in methods])
            scores[f"{kind.protocol}, IF {kind.imbalance:g}"] = _means_with_intervals(errors)
        return sweep_parts(methods, scores, "error (%)", None, lowest_wins=True)

    def write(self, folder: Path, streams: Mapping[StreamSetting, Stream], more: Mapping[str, Table | Figure]) -> Path:
        """Writes the report with `more` parts in it, and returns its page."""
        parts: dict[str, Table | Figure] = {**self.by_imbalance(), **more, **self.by_domain()}
        parts["proportions"] = class_proportions({setting.kind.title: stream for setting, stream in streams.items()})
        for kind, runs in self._runs_by_kind().items():
            errors = {method: _mean_error_by_domain(runs, method) for method in runs[0]}
            parts[f"by_domain_{kind.file_name}"] = errors_by_domain(f"{self.model} on {kind.title}", errors)
        links = {setting.folder: f"{setting.kind.title}, seed {setting.seed}" for setting in self.entries}
        return write_report(folder, f"{self.model} on GLI-TTA", self.notes, parts, links)

    def _runs_by_kind(self) -> dict[StreamKind, list[Errors]]:
        runs: dict[StreamKind, list[Errors]] = {}
        for setting, run in self.entries.items():
            runs.setdefault(setting.kind, []).append(run)
        return runs

    def _table(self, title: str, groups: dict[str, list[Errors]], keys: Sequence[str]) -> Table:
        """A row for each method, and a column for each group of runs. A cell has the errors that `keys` name."""
        seeds = list(dict.fromkeys(setting.seed for setting in self.entries))
        methods = list(next(iter(self.entries.values())))
        rows: list[list[Cell]] = [[method] for method in methods]
        for runs in groups.values():
            by_key = [_ranked_errors(runs, methods, key) for key in keys]
            for index, row in enumerate(rows):
                row.append([number for cells in by_key for number in cells[index]])
        if len(seeds) > 1:
            parts = [part for key in keys for part in (key, f"{key} deviation")]
            pattern = " / ".join(["{} ± {}"] * len(keys))
            over = f"Mean ± sample deviation over the seeds {', '.join(map(str, seeds))}."
        else:
            parts = list(keys)
            pattern = " / ".join(["{}"] * len(keys))
            over = f"Seed {seeds[0]}."
        columns = [Column("method"), *(Column(name, parts, pattern) for name in groups)]
        return Table(f"{self.model} on {title}, in %", columns, rows, [over, *self.notes])


def _domains_of(run: Errors) -> list[str]:
    """The names of the domains that a run went through."""
    first_entry = next(iter(run.values()))
    return list(first_entry["domains"])


def _in_domain(run: Errors, domain: str) -> Errors:
    """Each method's errors in one domain."""
    return {method: entry["domains"][domain] for method, entry in run.items()}


def _mean_error_by_domain(runs: list[Errors], method: str) -> dict[str, float]:
    """A method's error in each domain, in per cent and averaged over the runs."""
    means = {}
    for domain in _domains_of(runs[0]):
        errors = [run[method]["domains"][domain]["error"] for run in runs]
        means[domain] = 100 * float(np.mean(errors))
    return means


def _ranked_errors(runs: list[Errors], methods: list[str], key: str) -> list[list[Number]]:
    """For each method, its mean error in per cent. With several runs, their sample deviation follows."""
    errors = 100 * np.array([[run[method][key] for run in runs] for method in methods])
    means = ranked(errors.mean(1).tolist(), lowest_wins=True)
    if len(runs) == 1:
        return [[mean] for mean in means]
    return [[mean, Number(deviation)] for mean, deviation in zip(means, errors.std(1, ddof=1), strict=True)]


def _means_with_intervals(errors: np.ndarray) -> np.ndarray:
    """From methods × seeds errors, methods × 3: the mean and the ends of its 95% interval. One seed gives NaN ends."""
    seeds = errors.shape[1]
    means = errors.mean(1)
    reach = stdtrit(seeds - 1, 0.975) * errors.std(1, ddof=1) / seeds**0.5 if seeds > 1 else np.nan
    return np.stack([means, means - reach, means + reach], 1)
