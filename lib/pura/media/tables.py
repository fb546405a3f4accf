"""The one reader of users' tables, as programs, spreadsheets and people save them."""

import csv
import re
from typing import NamedTuple

import numpy as np

from pura.errors import PuraError
from pura.files import read_text
from pura.media.tree import Entry

MAX_TABLE_BYTES = 2**26
_BRACKETED_NUMBER = re.compile(r"\(\s*(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?\s*\)", re.IGNORECASE)  # as negative
_SEPARATORS = str.maketrans(dict.fromkeys(",;|\t\"'[]()\xa0", " "))
_DATA_ROW = re.compile(r"\s*(?:[-+]?(?:\d+\.?\d*(?:e[-+]?\d+)?|\.\d+|nan|inf)(?:\s+|$)){2,}", re.IGNORECASE)
_COMMA_IN_NUMBER = re.compile(r"(?<=\d),(?=\d)")
_COMMA_SEPARATED_ROW = re.compile(r"[-+.\de]+(?:,[-+.\de]+){3,}")
_DECIMAL_COMMA_CELL = re.compile(r"[;\t]-?\d+,\d+(?:[;\t]|$)")  # also in a row that holds text
_QUOTED_COMMA = re.compile(r'"(-?\d+),(\d+)"')
_THOUSANDS = re.compile(r'(?<=")-?\d{1,3},\d{3}(?=[".])|(?<![\d.])\d{1,3}\.\d{3}(?!\d)')
_OTHER_SEPARATOR = re.compile(r"\d\"?[ \t]*[;|\t ][ \t]*\"?[-\d]")
_ERROR_CELL = re.compile(r"#(?=N/A|[A-Z/0]+[!?])")  # a spreadsheet's, which must not pass for a comment
_QUOTED_THOUSANDS = re.compile(r'"-?\d{1,3}(?:,\d{3})+\.\d+"')  # the point leaves no doubt about the commas
_ONLY_NUMBERS = re.compile(r"[-+.\de\s,;|\[\]]*")
_EMPTY_CELL = re.compile(r"(?:^|[,;|\t]) *[,;|\t]")
_COLUMN_NAMES = {"left": "x", "top": "y", "width": "w", "height": "h"}


class Row(NamedTuple):
    """A line of a table, with its number from 1."""

    number: int
    cells: list[str]


def read_rows(path: Entry) -> list[Row]:
    """The rows of a table that may hold text. Numbers have decimal points, and an empty cell keeps its place.

    Empty rows are passed over, and a comment is a row whose first cell begins with `#`.
    """
    rows = []
    for number, line in enumerate(_with_plain_numbers(read_text(path, MAX_TABLE_BYTES), path).splitlines(), 1):
        if _ONLY_NUMBERS.fullmatch(line) and not _EMPTY_CELL.search(line.rstrip(",;|\t ")):
            cells = line.translate(_SEPARATORS).split()
        else:
            unquoted = re.sub(r'"[^"]*"', "", line)
            separator = next((mark for mark in "\t;,|" if mark in unquoted), " ")
            try:
                written = next(csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True), [])
            except csv.Error:
                raise PuraError(f"{path}, line {number}: a cell is too long; check that it is the right file") from None
            cells = [cell.strip(" \xa0[]'") for cell in written]
        if any(cells):
            rows.append(Row(number, cells))
    return rows


def column_name(cell: str) -> str:
    """A header's cell in lower case, with the usual names of a box's numbers as x, y, w and h."""
    name = cell.lower().lstrip("# ").removeprefix("bb_")
    return _COLUMN_NAMES.get(name, name)


def read_boxes(path: Entry) -> np.ndarray:
    """An N × 4 or N × 8 table. Empty rows, comments, a title and a header are passed over."""
    text = read_text(path, MAX_TABLE_BYTES)
    lines = _plain_lines(text, path)
    start = next((number for number, line in enumerate(lines) if _DATA_ROW.fullmatch(line)), None)
    if start is None:
        problem = "text beside its numbers" if any(map(_is_damaged_row, lines)) else "no boxes in it"
        raise PuraError(f"{path}: {problem}; write just 4 numbers a row (x, y, w, h)")
    titles = [line for line in lines[:start] if line.strip()]
    # A mistyped first row must not pass for a title: every later box would move up a frame.
    if titles and _is_damaged_row(titles[-1]):
        start = lines.index(titles[-1])
    if "(" in text or "#" in text or not all(map(str.strip, lines)):  # spares a clean file the slow look at each row
        _refuse_unclear_rows(path, text.splitlines(), lines, start)
    try:
        table = np.loadtxt(lines[start:], ndmin=2)
    except ValueError:
        raise _first_bad_row(path, lines, start) from None
    if titles:
        table = _named_columns(table, titles[-1])
    if table.shape[1] not in (4, 8):
        raise PuraError(f"{path}: {table.shape[1]} numbers a row; write 4 (x, y, w, h) or 8 (corners)")
    return table


def read_numbers(path: Entry) -> np.ndarray:
    """Every number in a file, however it is cut into rows."""
    words = " ".join(line.partition("#")[0] for line in _plain_lines(read_text(path, MAX_TABLE_BYTES), path)).split()
    try:
        return np.array(words, dtype=float)
    except ValueError as error:
        raise PuraError(f"{path}: {error}; the file must hold numbers only") from None


def read_names(path: Entry) -> list[str]:
    """The lines of a file that are not empty."""
    return [line.strip() for line in read_text(path, MAX_TABLE_BYTES).splitlines() if line.strip()]


def corners_to_boxes(corners: np.ndarray) -> np.ndarray:
    """x, y, w, h of rows that hold two or four corners."""
    x, y = corners[:, 0::2], corners[:, 1::2]
    return np.stack([x.min(1), y.min(1), np.ptp(x, axis=1), np.ptp(y, axis=1)], axis=1)


def _plain_lines(text: str, path: Entry) -> list[str]:
    """The lines of a table of numbers, with spaces for separators."""
    return _with_plain_numbers(text, path).translate(_SEPARATORS).splitlines()


def _with_plain_numbers(text: str, path: Entry) -> str:
    """The text with decimal points and no thousands separators. Raises `PuraError` where a comma could be either."""
    if "\0" in text:
        raise PuraError(f"{path}: not UTF-8 text; save it as UTF-8")
    if "#" in text:
        text = _ERROR_CELL.sub("", text)
    if '"' in text:
        text = _QUOTED_THOUSANDS.sub(lambda found: found[0].replace(",", ""), text)
    if _QUOTED_COMMA.search(text) or _has_decimal_commas(text):
        rows = "\n".join(line for line in text.splitlines() if not re.search("[a-df-z]", line, re.I))
        if re.search(r"\d\.\d", rows) and (thousands := _THOUSANDS.search(rows)):
            raise PuraError(f"{path}: {thousands[0]} could be a decimal or thousands; write no thousands separators")
    if '"' in text:
        text = _QUOTED_COMMA.sub(r"\1.\2", text)
    if _has_decimal_commas(text):
        if ";" not in text and not re.search(r"\d,(?!\d{3}\b)\d", text):
            example = re.findall(r"\d+,\d+", text)[-1]
            raise PuraError(f"{path}: {example} could be a decimal or thousands; write decimals with a point")
        text = _COMMA_IN_NUMBER.sub(".", text)
    return text.replace("\u2212", "-")


def _refuse_unclear_rows(path: Entry, written: list[str], lines: list[str], start: int) -> None:
    last = max(number for number, line in enumerate(lines) if line.partition("#")[0].strip())
    first = max((number + 1 for number in range(start) if lines[number].strip()), default=0)  # after any header
    if first and len(re.findall(r"[^,;\t]+", written[first - 1])) == 1:  # a title, which a sheet sets apart
        first = start
    text = "\n".join(written)
    has_decimal_commas = '"' in text or _has_decimal_commas(text)
    for number in range(first, last + 1):
        row = written[number].partition("#")[0]
        with_points = row.replace(",", ".") if has_decimal_commas else row
        has_cells = row.strip() or row.count("\t") > 2
        has_values = lines[number].partition("#")[0].strip()
        if has_cells and not has_values:
            problem = "its cells are empty; write 0,0,0,0 for an absent target, or remove the row"
        elif "(" in row and (bracketed := _BRACKETED_NUMBER.search(with_points)):
            shown = row[bracketed.start() : bracketed.end()]
            problem = f"{shown} may be negative; write it without brackets, and with a minus if so"
        else:
            continue
        raise PuraError(f"{path}, line {number + 1}: {problem}")


def _has_decimal_commas(text: str) -> bool:
    """Whether a row of numbers has commas inside them and something else between them, and none has only commas."""
    if "," not in text or not any(separator in text for separator in "; \t|"):
        return False
    lines = text.splitlines()
    if any(map(_COMMA_SEPARATED_ROW.fullmatch, lines)):
        return False
    return any(_DECIMAL_COMMA_CELL.search(line) or _is_numbers_with_decimal_commas(line) for line in lines)


def _is_numbers_with_decimal_commas(line: str) -> bool:
    has_words = re.search("[a-df-z]", line, re.IGNORECASE)
    return bool(_COMMA_IN_NUMBER.search(line) and _OTHER_SEPARATOR.search(line) and not has_words)


def _is_damaged_row(line: str) -> bool:
    """Mostly numbers, or several of them where no word comes first, as one does in a title."""
    words = line.split()
    if not words or words[0].startswith("#"):
        return False
    numbers = sum(word.lstrip("-+.")[:1].isdigit() for word in words)
    if numbers >= 0.75 * max(len(words), 4):
        return True
    begins_with_word = re.match(r"(?!nan|inf|null)[^\W\d]{3}", words[0], re.IGNORECASE)
    is_date = re.match(r"\s*\d{4}-\d\d-\d\d\b", line)
    names_x_and_y = {"x", "y"} <= set(line.lower().split())
    names_corners = all(re.fullmatch(r"[a-z]\d", word, re.IGNORECASE) for word in words)
    if begins_with_word or is_date or names_x_and_y or names_corners:
        return False
    return len(re.findall(r"\d[\d.]*", line)) > 1


def _named_columns(table: np.ndarray, header: str) -> np.ndarray:
    names = [column_name(cell) for cell in header.lstrip("# ").split()]
    if not set("xywh") <= set(names) or len(names) > table.shape[1]:
        return table
    unnamed = table.shape[1] - len(names)  # pandas leaves its index column without a name
    return table[:, [unnamed + names.index(name) for name in "xywh"]]


def _first_bad_row(path: Entry, lines: list[str], start: int) -> PuraError:
    counts = [len(line.partition("#")[0].split()) for line in lines[start:]]
    columns = next((count for count in counts if count in (4, 8)), counts[0])
    for number, line in enumerate(lines[start:], start + 1):
        row = line.partition("#")[0]
        if row.strip() and (len(row.split()) != columns or not _DATA_ROW.fullmatch(row)):
            shown = " ".join(row.split())[:60]
            return PuraError(f"{path}, line {number}: expected {columns} numbers, found {shown!r}; correct that row")
    return PuraError(f"{path}: not a table of numbers; write 4 numbers a row (x, y, w, h)")
