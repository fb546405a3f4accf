"""The boxes that a user gives: each starts its target, or corrects it from that frame on."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pura.data.tables import MAX_TABLE_BYTES, plain_lines
from pura.errors import PuraError
from pura.files import read_text

_OTHER_NAMES = {
    "left": "x",
    "top": "y",
    "width": "w",
    "height": "h",
    "bb_left": "x",
    "bb_top": "y",
    "bb_width": "w",
    "bb_height": "h",
}
_MOT = ("frame", "id", "x", "y", "w", "h")
_READ = (*_MOT, "time", "lost")
_MOST_TARGETS = 1000


class Mark(NamedTuple):
    id: int
    box: list[float]  # x, y, w, h
    frame: int | None = None  # from 1
    time: float | None = None  # in seconds. With neither, it belongs to the first tracked frame.

    def is_due(self, number: int, time: float) -> bool:
        return self.frame <= number if self.frame is not None else self.time is None or self.time <= time + 1.5e-3


def read_marks(path: Path) -> list[Mark]:
    """From our `tracks.csv`, or any table with such a header; without one, from MOTChallenge's format."""
    marks: dict[tuple[int, float], Mark] = {}
    for number, row in _rows(path):
        where = row.get("frame", row.get("time", math.nan))
        if not all(math.isfinite(value) for value in (where, *(row[key] for key in "xywh"))) or row.get("id", 1) % 1:
            raise PuraError(f"{path}, line {number}: a number is missing, or the id is not whole; correct that row")
        if "frame" in row and (where < 1 or where % 1):
            raise PuraError(f"{path}, line {number}: frames are whole and count from 1; correct that row")
        if not row.get("lost") and row["w"] > 0 and row["h"] > 0:
            target, box = int(row.get("id", 1)), [row[key] for key in "xywh"]
            mark = Mark(target, box, int(where)) if "frame" in row else Mark(target, box, time=where)
            if marks.setdefault((target, where), mark) != mark:
                raise PuraError(
                    f"{path}, line {number}: a second box for id {target} here; give each target its own id"
                )
    if not marks or len({mark.id for mark in marks.values()}) > _MOST_TARGETS:
        raise PuraError(f"{path}: give from 1 to {_MOST_TARGETS} targets, in rows of frame, id, x, y, w, h")
    return list(marks.values())


def _rows(path: Path) -> Iterator[tuple[int, dict[str, float]]]:
    text = re.sub(r"(?i)\btrue\b", "1", re.sub(r"(?i)\bfalse\b", "0", read_text(path, MAX_TABLE_BYTES)))
    names, has_begun = None, False
    for number, (written, line) in enumerate(zip(text.splitlines(), plain_lines(text, path), strict=False), 1):
        cells = [_OTHER_NAMES.get(cell, cell) for cell in line.lower().lstrip("# ").split()]
        if not has_begun and set("xywh") <= set(cells):
            names = ["index"] * written.startswith((",", ";", "\t")) + cells  # pandas gives that column no name
            if not {"frame", "time"} & set(names):
                raise PuraError(f"{path}: no column frame or time; add one")
        elif cells and not line.startswith("#") and (has_begun or names or sum(one[-1].isdigit() for one in cells) > 3):
            has_begun = True
            try:
                if len(cells) < len(names or _MOT):
                    raise ValueError
                row = {name: float(cell) for name, cell in zip(names or _MOT, cells, strict=False) if name in _READ}
            except ValueError:
                raise PuraError(
                    f"{path}, line {number}: expected numbers for {', '.join(names or _MOT)}; correct that row"
                ) from None
            yield number, row if names else row | {"x": row["x"] - 1, "y": row["y"] - 1}  # MOT counts pixels from 1
