"""One table, as text, CSV, LaTeX or HTML. Names stay text in all four."""

import csv
import html
import io
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from tabulate import tabulate

_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "`": r"\textasciigrave{}"}
    | {"±": r"$\pm$", "Δ": r"$\Delta$", "\n": " "}
)


@dataclass(frozen=True)
class Number:
    value: float
    style: str = ".1f"
    best: bool = False

    def __str__(self) -> str:
        return "-" if math.isnan(self.value) else format(self.value, self.style)


Cell = str | Sequence[Number]


@dataclass(frozen=True)
class Column:
    name: str
    parts: Sequence[str] = ()  # what each of a cell's numbers is; a CSV gives each a column
    pattern: str | None = None  # how they are put together; by default, with slashes


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]
    notes: Sequence[str] = field(default_factory=list)

    def text(self) -> str:
        header, *rows = self._lines(str, str)
        alignment = ["left", *["right"] * (len(header) - 1)] if rows else None
        return "\n".join(
            [self.title, tabulate(rows, header, "plain", disable_numparse=True, colalign=alignment), *self.notes]
        )

    def csv(self) -> str:
        content = io.StringIO()
        writer = csv.writer(content)
        names = [f"{column.name} {part}".strip() for column in self.columns for part in column.parts or [""]]
        writer.writerow(map(_inert, names))
        for row in self.rows:
            writer.writerow(
                entry for cell, column in zip(row, self.columns, strict=True) for entry in _csv_entries(cell, column)
            )
        writer.writerows([_inert(note), *[""] * (len(names) - 1)] for note in self.notes)
        return content.getvalue()

    def latex(self) -> str:
        def escape(text: str) -> str:
            return text.translate(_LATEX)

        header, *body = (" & ".join(line) + r" \\" for line in self._lines(escape, lambda text: rf"\textbf{{{text}}}"))
        caption = escape(" ".join([f"{self.title}.", *self.notes]))
        tabular = rf"\begin{{tabular}}{{l{'c' * (len(self.columns) - 1)}}}"
        opening = [r"\begin{table}", r"\centering", rf"\caption{{{caption}}}", tabular, r"\hline", header, r"\hline"]
        return "\n".join([*opening, *body, r"\hline", r"\end{tabular}", r"\end{table}", ""])

    def html(self) -> str:
        header, *body = self._lines(html.escape, lambda text: f"<strong>{text}</strong>")
        head = "".join(f"<th>{name}</th>" for name in header)
        rows = "".join("<tr>" + "".join(f"<td>{cell}</td>" for cell in line) + "</tr>\n" for line in body)
        table = f"<table><thead><tr>{head}</tr></thead><tbody>\n{rows}</tbody></table>"
        return f'<h2>{html.escape(self.title)}</h2><div class="scroll">{table}</div>'

    def _lines(self, escape: Callable[[str], str], bold: Callable[[str], str]) -> list[list[str]]:
        def render(cell: Cell, column: Column) -> str:
            if isinstance(cell, str):
                return escape(cell)
            numbers = [bold(str(number)) if number.best else str(number) for number in cell]
            if column.pattern and len(cell) == len(column.parts):
                return "".join(map(str.__add__, map(escape, column.pattern.split("{}")), [*numbers, ""]))
            return " / ".join(numbers)

        return [[escape(column.name) for column in self.columns]] + [
            list(map(render, row, self.columns)) for row in self.rows
        ]


def ranked(values: Sequence[float], lowest_wins: bool = False) -> list[Number]:
    """Numbers with the best marked, ties at the shown precision included."""
    shown = [round(value, 1) for value in values if not math.isnan(value)]
    best = (min if lowest_wins else max)(shown) if len(shown) > 1 else None
    return [Number(value, best=round(value, 1) == best) for value in values]


def _csv_entries(cell: Cell, column: Column) -> list[str]:
    entries = [_inert(cell)] if isinstance(cell, str) else [_plain(number.value) for number in cell]
    return entries + [""] * (max(len(column.parts), 1) - len(entries))


def _plain(value: float) -> str:
    return "" if math.isnan(value) else f"{round(value, 2):g}"


def _inert(text: str) -> str:
    """Spreadsheets run a cell that begins like a formula, unless an apostrophe comes first."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
