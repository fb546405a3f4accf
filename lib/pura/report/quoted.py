"""Scores that are quoted from papers, as further rows of a table."""

import math
import re
from dataclasses import replace
from pathlib import Path

from pura.datasets.registry import BENCHMARKS, canonical_name
from pura.errors import PuraError, unknown
from pura.media.tables import read_rows
from pura.report.table import Cell, Number, Table, ranked

Quoted = dict[str, dict[tuple[str, str], float]]  # by tracker, then by benchmark and measure; in per cent
_MARK = "†"
_EXAMPLE = "tracker,RGBT234 MPR,RGBT234 MSR"
_NO_SCORE = ("", "-", "–", "—", "n/a")


def read_quoted(path: Path) -> Quoted:
    """Reads a table with a row for each tracker, and a column for each measure of a benchmark."""
    if not path.is_file():
        raise PuraError(f"{path}: no such file; check --quoted")
    rows = [row for row in read_rows(path) if not row.cells[0].startswith("#")]
    start = next((index for index, row in enumerate(rows) if row.cells[0].lower() in ("tracker", "method")), None)
    if start is None:
        raise PuraError(f"{path}: no header; begin it with a row such as {_EXAMPLE}")
    headings = rows[start].cells[1:]
    while headings and not headings[-1]:
        headings.pop()
    columns = [_column(heading, path) for heading in headings]
    quoted: Quoted = {}
    for number, (tracker, *cells) in rows[start + 1 :]:
        line = f"{path}, line {number}"
        if tracker in quoted or not tracker or any(cells[len(columns) :]):
            raise PuraError(f"{line}: give each tracker one row, with its name and a cell for each heading")
        scores = zip(columns, cells, strict=False)
        quoted[tracker] = {column: _score(cell, line) for column, cell in scores if cell.lower() not in _NO_SCORE}
    if all(score <= 1 for scores in quoted.values() for score in scores.values()):
        raise PuraError(f"{path}: no score is over 1; write them in per cent, as 61.7")
    return quoted


def _column(heading: str, path: Path) -> tuple[str, str]:
    benchmark, _, measure = heading.strip().rpartition(" ")
    try:
        name = canonical_name(benchmark)
    except PuraError:
        raise PuraError(f"{path}: {heading!r} names no benchmark and measure; write a header as {_EXAMPLE}") from None
    rule = BENCHMARKS[name].rule
    measures = {known.name.lower(): known.name for known in (*rule.measures, *rule.when_absent)}
    if measure.lower() not in measures:
        raise PuraError(f"{path}: {unknown(f'measure of {benchmark}', measure, measures.values())}")
    return BENCHMARKS[name].title, measures[measure.lower()]


def _score(cell: str, line: str) -> float:
    digits = cell.removesuffix("%").strip()
    if not re.fullmatch(r"\d+\.?\d*", digits) or float(digits) > 100:
        raise PuraError(f"{line}: {cell!r} is no score; write it in per cent, or leave the cell empty")
    return float(digits)


def with_quoted(table: Table, quoted: Quoted, benchmark: str = "") -> Table:
    """The table with the quoted rows first, and its best scores marked among all rows.

    `benchmark` is the title of the one that the table is of, if its columns do not say so.
    """
    keys = [(column.group or benchmark, column.name) for column in table.columns]
    shown = {tracker: scores for tracker, scores in quoted.items() if scores.keys() & set(keys)}
    if not shown:
        return table
    rows: list[list[Cell]] = [
        [tracker + _MARK, *([Number(scores.get(key, math.nan))] for key in keys[1:])]
        for tracker, scores in shown.items()
    ]
    rows += map(list, table.rows)
    for index, key in enumerate(keys):
        if any(key in scores for scores in shown.values()):
            _rank_column(rows, index)
    return replace(table, rows=rows, notes=[*table.notes, f"{_MARK} Quoted from its paper, and not measured here."])


def _rank_column(rows: list[list[Cell]], index: int) -> None:
    cells = [[number for number in row[index] if isinstance(number, Number)] for row in rows]
    places = ranked([cell[0].value if cell else math.nan for cell in cells])
    for row, cell, first in zip(rows, cells, places, strict=True):
        row[index] = [first, *cell[1:]]
