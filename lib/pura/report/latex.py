"""Rows of text as booktabs floats that fit a two-column page. What is too wide or too tall is cut into several."""

import math
import re

_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "`": r"\textasciigrave{}"}
    | {"±": r"$\pm$", "Δ": r"$\Delta$", "†": r"$^\dagger$", "\n": " "}
)
_COLUMN, _PAGE = 228, 468  # widths in points, of the narrowest usual templates
_CHARACTER, _NARROW, _GAP = 4.6, 2.6, 8  # at the size of a footnote
_LINES = 46
_SHRINK = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"  # should a font be wider than we reckon
Lines = list[list[str]]


def escape(text: str) -> str:
    """Text that LaTeX prints as it is."""
    return text.translate(_ESCAPES)


def floats(caption: str, label: str, header: Lines, body: Lines, rules: str = "") -> str:
    """Cells are LaTeX already. The last header line names single columns; `rules` go above it."""
    widths = [max(map(_width, column)) + _GAP for column in zip(header[-1], *body, strict=True)]
    groups = [list(range(len(widths)))] if len(header) > 1 else _column_groups(widths)
    pages: list[list[str]] = [[]]
    room = _LINES
    for start in range(0, max(len(body), 1), _LINES - 4):
        rows = body[start : start + _LINES - 4]
        for columns in groups:
            if room < len(rows) + 4:
                pages = [*pages, []]
                room = _LINES
            room -= len(rows) + 4
            lines = [" & ".join(line[column] for column in columns) + r" \\" for line in (header[-1], *rows)]
            above = [" & ".join(line) + r" \\" + rules for line in header[:-1]]
            tabular = [rf"\begin{{tabular}}{{@{{}}l{'c' * (len(columns) - 1)}@{{}}}}", r"\toprule", *above, lines[0]]
            pages[-1].append("\n".join([_SHRINK, *tabular, r"\midrule", *lines[1:], r"\bottomrule", r"\end{tabular}}"]))
    kind = "table" if sum(widths) - _GAP <= _COLUMN else "table*"
    parts = [r"% Needs \usepackage{booktabs,graphicx}"]
    for number, blocks in enumerate(pages, 1):
        part = f" Part {number} of {len(pages)}." if pages[1:] else ""
        parts += [rf"\begin{{{kind}}}[tp]", r"\centering", rf"\caption{{{escape(caption)}{part}}}"]
        if number == 1:
            parts.append(rf"\label{{tab:{re.sub(r'[^A-Za-z0-9]+', '-', label)}}}")
        parts += [
            r"\smallskip\footnotesize\setlength{\tabcolsep}{4pt}",
            "\n\\par\\medskip\n".join(blocks),
            rf"\end{{{kind}}}",
        ]
    return "\n".join([*parts, ""])


def _column_groups(widths: list[float]) -> list[list[int]]:
    """The fewest groups of columns that fit the page, about equally wide. Each repeats the first column."""
    others = list(range(1, len(widths)))
    for count in range(1, len(others) + 1):
        size = math.ceil(len(others) / count)
        groups = [[0, *others[start : start + size]] for start in range(0, len(others), size)]
        widest = max(sum(widths[column] for column in group) for group in groups)
        if size == 1 or widest - _GAP <= _PAGE:
            return groups
    return [[0]]


def _width(cell: str) -> float:
    shown = re.sub(r"\\(textbf|underline)|[{}$]", "", cell)
    return sum(_NARROW if character in " .,il" else _CHARACTER for character in re.sub(r"\\[A-Za-z]+|\\.", "x", shown))
