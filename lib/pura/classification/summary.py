"""Several streams in the shape of TRIBE's tables: methods against imbalance, and against domain."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pura.report.page import write_report
from pura.report.table import Cell, Column, Number, Table, ranked

_KEYS = ("error", "class_error")


class Setting(NamedTuple):
    protocol: str  # F or V
    imbalance: float
    seed: int


@dataclass(frozen=True)
class Summary:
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

    def write(self, folder: Path) -> Path:
        return write_report(folder, f"{self.model} on GLI-TTA", self.notes, {**self.by_imbalance(), **self.by_domain()})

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
