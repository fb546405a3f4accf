"""A tracker's cost, as JSON and in tables."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pura.errors import PuraError
from pura.files import read_record
from pura.report import latex
from pura.report.table import Cell, Column, Number, Table

PROFILE_FORMAT = 1
_COLUMNS = [Column(name) for name in ("params (M)", "MACs (G)", "latency (ms)", "FPS", "memory (MB)")]


@dataclass(frozen=True)
class Cost:
    """What one frame costs at batch 1."""

    parameters: int
    macs: int  # multiply-accumulates, which papers in this field print as FLOPs
    seconds: float
    peak_bytes: int
    trainable_parameters: int | None = None  # a stored profile need not have them

    def as_json(self) -> dict[str, Any]:
        return {
            "parameters": self.parameters,
            "trainable_parameters": self.trainable_parameters,
            "macs": self.macs,
            "fps": 1 / self.seconds,
            "latency_ms": 1000 * self.seconds,
            "peak_memory_bytes": self.peak_bytes,
        }

    def numbers(self) -> list[Number]:
        """One for each column of a table."""
        return [
            Number(self.parameters / 1e6, ".2f"),
            Number(self.macs / 1e9, ".2f"),
            Number(1000 * self.seconds),
            Number(1 / self.seconds),
            Number(self.peak_bytes / 1e6, ".0f"),
        ]


def read_cost(path: Path) -> Cost:
    """The cost in a file that `pura profile --json` wrote."""
    stored = read_record(path, PROFILE_FORMAT)
    try:
        return Cost(stored["parameters"], stored["macs"], stored["latency_ms"] / 1000, stored["peak_memory_bytes"])
    except (KeyError, TypeError):
        raise PuraError(f"{path}: not a profile; give a file that pura profile --json wrote") from None


def cost_table(title: str, costs: Mapping[str, Cost]) -> Table:
    """A row for each name."""
    return with_costs(Table(title, [Column("tracker")], [[name] for name in costs]), costs)


def with_costs(table: Table, costs: Mapping[str, Cost]) -> Table:
    """A table whose rows begin with a tracker's name, with that tracker's cost added to each."""
    if not costs:
        return table
    rows: list[list[Cell]] = []
    for row in table.rows:
        cost = costs.get(str(row[0]))
        cells = [[number] for number in cost.numbers()] if cost else [[] for _ in _COLUMNS]
        rows.append([*row, *cells])
    return replace(table, columns=[*table.columns, *_COLUMNS], rows=rows)


def latex_row(name: str, cost: Cost) -> str:
    """A row for a paper's own table, with the columns of `cost_table`."""
    return " & ".join([latex.escape(name), *map(str, cost.numbers())]) + r" \\"
