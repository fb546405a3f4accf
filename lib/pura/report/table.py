"""One table, as text, CSV, LaTeX or HTML. Names stay text in all four."""

import csv
import io
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from markupsafe import Markup, escape
from tabulate import tabulate

from pura.report import latex
from pura.report.html import render


@dataclass(frozen=True)
class Number:
    """A number in a cell, with its format and its rank."""

    value: float
    style: str = ".1f"
    place: int = 0  # 1 for the best and 2 for the second best

    def __str__(self) -> str:
        if math.isnan(self.value):
            return "-"
        text = format(self.value, self.style)
        return text if float(text) else text.lstrip("+-")


Cell = str | Sequence[Number]


@dataclass(frozen=True)
class Column:
    """A column's heading, and how its cells are written."""

    name: str
    parts: Sequence[str] = ()  # what each of a cell's numbers is; a CSV gives each a column
    pattern: str | None = None  # how they are put together; by default, with slashes
    group: str = ""  # a heading over several columns

    @property
    def title(self) -> str:
        return f"{self.group} {self.name}".strip()


@dataclass(frozen=True)
class Table:
    """Rows of cells under a title, with notes below."""

    title: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]
    notes: Sequence[str] = field(default_factory=list)
    legend: str = ""  # on a page and in text, what its names mean

    def text(self) -> str:
        header, *rows = self._lines(str, ("{}", "{}"))
        alignment = ["left", *["right"] * (len(header) - 1)] if rows else None
        body = tabulate(rows, header, "plain", disable_numparse=True, colalign=alignment)
        return "\n".join(filter(None, [self.title, body, *self.notes, self.legend]))

    def csv(self) -> str:
        content = io.StringIO()
        writer = csv.writer(content)
        names = [f"{column.title} {part}".strip() for column in self.columns for part in column.parts or [""]]
        writer.writerow(map(_inert, names))
        for row in self.rows:
            writer.writerow(
                entry for cell, column in zip(row, self.columns, strict=True) for entry in _csv_entries(cell, column)
            )
        writer.writerows([_inert(note), *[""] * (len(names) - 1)] for note in self.notes)
        return content.getvalue()

    def latex(self, label: str = "scores") -> str:
        """The table as a float, which `\\ref{tab:<label>}` refers to."""
        header, *body = self._lines(latex.escape, (r"\textbf{{{}}}", r"\underline{{{}}}"), "/")
        caption = " ".join([f"{self.title}.", *self.notes])
        if not any(column.group for column in self.columns):
            return latex.floats(caption, label, [header], body)
        spans = []
        rules = ""
        start = 1
        for group, members in itertools.groupby(column.group for column in self.columns):
            count = len(list(members))
            spans.append(rf"\multicolumn{{{count}}}{{c}}{{{latex.escape(group)}}}")
            if group:
                rules += rf"\cmidrule(lr){{{start}-{start + count - 1}}}"
            start += count
        return latex.floats(
            caption, label, [spans, [latex.escape(column.name) for column in self.columns]], body, rules
        )

    def html(self) -> Markup:
        header, *body = self._lines(escape, ("<strong>{}</strong>", "<u>{}</u>"))
        rows = [map(Markup, line) for line in body]  # their text is escaped already
        return render("table.html", title=self.title, header=map(Markup, header), rows=rows, legend=self.legend)

    def _lines(self, escaped: Callable[[str], str], marks: tuple[str, str], slash: str = " / ") -> list[list[str]]:
        """The header and the rows as text. `marks` are the formats of the best and the second best number."""
        formats = "{}", *marks

        def cell_text(cell: Cell, column: Column) -> str:
            if isinstance(cell, str):
                return escaped(cell)
            numbers = [formats[number.place].format(number) for number in cell]
            if not column.pattern or len(cell) != len(column.parts):
                return slash.join(numbers)
            between = [str(escaped(text)) for text in column.pattern.split("{}")]
            return "".join(text + number for text, number in zip(between, [*numbers, ""], strict=True))

        header = [escaped(column.title) for column in self.columns]
        return [header, *(list(map(cell_text, row, self.columns)) for row in self.rows)]


def ranked(values: Sequence[float], lowest_wins: bool = False) -> list[Number]:
    """Numbers with the best two marked, ties at the shown precision included. The last is never marked."""
    shown = sorted((round(value, 1) for value in values if not math.isnan(value)), reverse=not lowest_wins)
    leading = list(dict.fromkeys(shown[:-1]))[:2]
    places = {value: place for place, value in enumerate(leading, 1)}
    return [Number(value, place=places.get(round(value, 1), 0)) for value in values]


def _csv_entries(cell: Cell, column: Column) -> list[str]:
    entries = [_inert(cell)] if isinstance(cell, str) else [_plain(number.value) for number in cell]
    return entries + [""] * (max(len(column.parts), 1) - len(entries))


def _plain(value: float) -> str:
    return "" if math.isnan(value) else f"{round(value, 2) + 0.0:g}"


def _inert(text: str) -> str:
    """Spreadsheets run a cell that begins like a formula, unless an apostrophe comes first."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
