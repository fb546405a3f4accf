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
from pura.methods.spec import MethodSpec
from pura.report.page import write_report
from pura.report.sweep import sweep_parts
from pura.report.table import Cell, Column, Number, Table, ranked

_KEYS = ("error", "class_error")


class Setting(NamedTuple):
    """What tells one stream from another."""

    protocol: str  # F or V
    imbalance: float
    seed: int

    @property
    def folder(self) -> str:
        return f"{self.protocol}_{self.imbalance:g}_seed{self.seed}"


@dataclass(frozen=True)
class Summary:
    """The errors of several methods on several streams."""

    model: str
    notes: list[str]
    entries: dict[Setting, dict[str, Any]] = field(default_factory=dict)  # each stream's errors, by method

    def as_json(self) -> dict[str, Any]:
        streams = [setting._asdict() | {"methods": methods} for setting, methods in self.entries.items()]
        return {"format": 1, "streams": streams}

    def by_imbalance(self) -> dict[str, Table]:
        tables = {}
        for protocol in dict.fromkeys(setting.protocol for setting in self.entries):
            groups = {f"IF {imbalance:g}": runs for (of, imbalance), runs in self._groups().items() if of == protocol}
            tables[f"errors_{protocol}"] = self._table(f"GLI-TTA-{protocol}: error / mean class error", groups, _KEYS)
        return tables

    def by_domain(self) -> dict[str, Table]:
        tables = {}
        for (protocol, imbalance), runs in self._groups().items():
            groups = {
                domain: [{method: entry["domains"][domain] for method, entry in run.items()} for run in runs]
                for domain in next(iter(runs[0].values()))["domains"]
            }
            title = f"GLI-TTA-{protocol}, imbalance {imbalance:g}: error by domain"
            tables[f"domains_{protocol}_{imbalance:g}"] = self._table(title, groups | {"all": runs}, _KEYS[:1])
        return tables

    def sweep(self, methods: list[MethodSpec]) -> dict[str, Table | Figure]:
        """The scores of a sweep, with Student's interval over the seeds, if there are several."""
        scores = {}
        for (protocol, imbalance), runs in self._groups().items():
            errors = 100 * np.array([[run[spec.label]["error"] for run in runs] for spec in methods])
            count = len(runs)
            reach = (
                stdtrit(count - 1, 0.975) * errors.std(1, ddof=1) / count**0.5
                if count > 1
                else np.full(len(errors), np.nan)
            )
            scores[f"{protocol}, IF {imbalance:g}"] = errors.mean(1)[:, None] + np.stack(
                [np.zeros(len(errors)), -reach, reach], 1
            )
        return sweep_parts(methods, scores, "error (%)", None, lowest_wins=True)

    def write(self, folder: Path, streams: Mapping[Setting, Stream], more: Mapping[str, Table | Figure]) -> Path:
        parts: dict[str, Table | Figure] = {**self.by_imbalance(), **more, **self.by_domain()}
        titles = {group: f"GLI-TTA-{group[0]}, imbalance {group[1]:g}" for group in self._groups()}
        parts["proportions"] = class_proportions({titles[setting[:2]]: stream for setting, stream in streams.items()})
        for group, runs in self._groups().items():
            errors = {
                method: {
                    domain: 100 * float(np.mean([run[method]["domains"][domain]["error"] for run in runs]))
                    for domain in entry["domains"]
                }
                for method, entry in runs[0].items()
            }
            parts[f"by_domain_{group[0]}_{group[1]:g}"] = errors_by_domain(f"{self.model} on {titles[group]}", errors)
        links = {setting.folder: f"{titles[setting[:2]]}, seed {setting.seed}" for setting in self.entries}
        return write_report(folder, f"{self.model} on GLI-TTA", self.notes, parts, links)

    def _groups(self) -> dict[tuple[str, float], list[dict[str, Any]]]:
        groups: dict[tuple[str, float], list[dict[str, Any]]] = {}
        for setting, methods in self.entries.items():
            groups.setdefault(setting[:2], []).append(methods)
        return groups

    def _table(self, title: str, groups: dict[str, list[dict[str, Any]]], keys: Sequence[str]) -> Table:
        seeds = list(dict.fromkeys(setting.seed for setting in self.entries))
        methods = list(next(iter(self.entries.values())))
        rows: list[list[Cell]] = [[method] for method in methods]
        for runs in groups.values():
            errors = 100 * np.array([[[run[method][key] for run in runs] for method in methods] for key in keys])
            means = [ranked(values.tolist(), lowest_wins=True) for values in errors.mean(2)]
            for place, row in enumerate(rows):
                spreads = [[Number(values[place].std(ddof=1))] if len(seeds) > 1 else [] for values in errors]
                row.append(
                    [number for mean, spread in zip(means, spreads, strict=True) for number in (mean[place], *spread)]
                )
        suffixes, pattern = (["", " deviation"], "{} ± {}") if len(seeds) > 1 else ([""], "{}")
        parts = [key + suffix for key in keys for suffix in suffixes]
        columns = [Column("method"), *(Column(name, parts, " / ".join([pattern] * len(keys))) for name in groups)]
        over = (
            f"Mean ± sample deviation over the seeds {', '.join(map(str, seeds))}."
            if seeds[1:]
            else f"Seed {seeds[0]}."
        )
        return Table(f"{self.model} on {title}, in %", columns, rows, [over, *self.notes])
