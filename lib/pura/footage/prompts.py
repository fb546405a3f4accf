"""The boxes that a user gives. Each starts its target, or corrects it from that frame on."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pura.errors import PuraError
from pura.media.tables import column_name, read_rows

_MOT = ["frame", "id", "x", "y", "w", "h"]
_READ = (*_MOT, "time", "lost")
_WORDS = {"true": 1.0, "false": 0.0}
_MOST_TARGETS = 1000
_SLACK = 1.5e-3  # seconds; tracks.csv rounds times to milliseconds


class Prompt(NamedTuple):
    """A target's box at a frame or a time. With neither, it belongs to the first tracked frame."""

    id: int
    box: list[float]  # x, y, w, h
    frame: int | None = None  # from 1
    time: float | None = None  # in seconds

    def is_due(self, number: int, time: float) -> bool:
        """Whether it belongs to this frame or to an earlier one."""
        if self.frame is not None:
            return self.frame <= number
        return self.time is None or self.time <= time + _SLACK


def read_prompts(path: Path) -> list[Prompt]:
    """Reads our `tracks.csv`, or any table with such a header. A table without one is in MOTChallenge's format."""
    prompts: dict[tuple[int, float], Prompt] = {}
    for number, row in _named_rows(path):
        line = f"{path}, line {number}"
        when = row["frame"] if "frame" in row else row["time"]
        box = [row[name] for name in "xywh"]
        target = row.get("id", 1)
        if not all(map(math.isfinite, (when, target, *box))) or target % 1:
            raise PuraError(f"{line}: a number is missing, or the id is not whole; correct that row")
        if "frame" in row and (when < 1 or when % 1):
            raise PuraError(f"{line}: frames are whole and count from 1; correct that row")
        if row.get("lost") or min(box[2:]) <= 0:
            continue
        prompt = Prompt(int(target), box, int(when)) if "frame" in row else Prompt(int(target), box, time=when)
        if prompts.setdefault((prompt.id, when), prompt) != prompt:
            raise PuraError(f"{line}: a second box for id {prompt.id} here; give each target its own id")
    if not 0 < len({prompt.id for prompt in prompts.values()}) <= _MOST_TARGETS:
        raise PuraError(f"{path}: give from 1 to {_MOST_TARGETS} targets, in rows of frame, id, x, y, w, h")
    return list(prompts.values())


def _named_rows(path: Path) -> Iterator[tuple[int, dict[str, float]]]:
    """Each data row's line number, and its values by their columns' names."""
    header: list[str] | None = None
    has_begun = False
    for number, cells in read_rows(path):
        names = [column_name(cell) for cell in cells if cell != "#"]
        if not has_begun and set("xywh") <= set(names):
            if "frame" not in names and "time" not in names:
                raise PuraError(f"{path}: no column frame or time; add one")
            header = names
            continue
        numbers = sum(cell[-1:].isdigit() for cell in cells)
        is_title = numbers < 4 and not has_begun and not header
        if is_title or cells[0].startswith("#"):
            continue
        has_begun = True
        row = _values(cells, header or _MOT, f"{path}, line {number}")
        if header and any(cells[len(header) :]):
            raise PuraError(f"{path}, line {number}: more cells than the header has; put text with commas in quotes")
        if header is None:  # MOT counts pixels from 1
            row["x"] -= 1
            row["y"] -= 1
        yield number, row


def _values(cells: list[str], names: list[str], line: str) -> dict[str, float]:
    padded = dict(zip(names, [*cells, *[""] * len(names)], strict=False))
    if padded.get("lost") == "":
        del padded["lost"]
    if "frame" in padded:
        padded.pop("time", None)
    try:
        return {name: float(_WORDS.get(cell.lower(), cell)) for name, cell in padded.items() if name in _READ}
    except ValueError:
        wanted = ", ".join(name for name in names if name in _READ)
        raise PuraError(f"{line}: expected numbers for {wanted}; correct that row") from None
