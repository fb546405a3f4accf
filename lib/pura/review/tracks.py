"""A review's content: the user's boxes, and the rows that were tracked from them.

A box starts its target afresh. So each stretch from one box to the next is tracked on its own, and an edit costs only
the stretches that it touches.
"""

import csv
import io
import json
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from pura.errors import PuraError, check_format
from pura.files import write_bytes
from pura.tracker.target import Result

FORMAT = 1
Frame = Annotated[int, Field(ge=1)]
Box = tuple[float, float, float, float]


class TargetEdits(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)
    boxes: Annotated[dict[Frame, Box], Field(min_length=1)]
    absent: list[tuple[Frame, Frame]] = []


class Edits(BaseModel):
    model_config = ConfigDict(extra="forbid")
    targets: Annotated[dict[int, TargetEdits], Field(max_length=1000)] = {}


class Stretch(NamedTuple):
    id: int
    first: int
    last: int
    box: Box


class Tracks:
    def __init__(self, last_frame: int) -> None:
        self.last_frame, self.edits = last_frame, Edits()
        self.rows: dict[int, np.ndarray] = {}  # by id and frame: x, y, w, h, confidence, lost; NaN until tracked
        self.events: set[tuple[int, str, str]] = set()

    def stretches(self) -> Iterator[Stretch]:
        for target, edits in self.edits.targets.items():
            starts = sorted(edits.boxes)
            for first, after in zip(starts, [*starts[1:], self.last_frame + 1], strict=True):
                yield Stretch(target, first, after - 1, edits.boxes[first])

    def untracked(self) -> list[Stretch]:
        return [one for one in self.stretches() if np.isnan(self.rows[one.id][one.first : one.last + 1, 0]).any()]

    def edit(self, edits: Edits) -> None:
        """Rows stay where the box that they were tracked from stays."""
        earlier, before = {(one.id, one.first, one.box): one.last for one in self.stretches()}, self.rows
        self.edits = edits
        self.rows = {target: np.full((self.last_frame + 1, 6), np.nan, np.float32) for target in edits.targets}
        for one in self.stretches():
            self.rows[one.id][one.first] = *one.box, 1, 0
            if last := earlier.get((one.id, one.first, one.box)):
                kept = slice(one.first, min(last, one.last) + 1)
                self.rows[one.id][kept] = before[one.id][kept]

    def shown(self, target: int) -> np.ndarray:
        """Its rows, lost where the user says that it is absent."""
        rows = self.rows[target].copy()
        for first, last in self.edits.targets[target].absent:
            rows[first : last + 1, 4:] = 0, 1
        return rows

    def results(self) -> Iterator[dict[int, Result]]:
        """For each frame from 0, as they are now."""
        shown = {target: self.shown(target).astype(float) for target in sorted(self.rows)}
        rows = ({target: one[frame].tolist() for target, one in shown.items()} for frame in range(self.last_frame + 1))
        return (
            {at: Result(row[:4], row[4], bool(row[5])) for at, row in one.items() if row[0] == row[0]} for one in rows
        )

    def read_results(self, folder: Path, record: dict[str, Any]) -> None:
        """What `pura track` has written. Without its record of the given boxes, each target's first row is one."""
        try:
            rows = [{key: float(value) for key, value in row.items()} for row in _table(folder / "tracks.csv")]
            rows = [row for row in rows if 1 <= row["frame"] <= self.last_frame]
            firsts = {int(row["id"]): row for row in reversed(rows)}
            marks = record.get("marks") or [
                [at, int(row["frame"]), *map(row.get, "xywh")] for at, row in firsts.items()
            ]
            targets: dict[int, Any] = {mark[0]: {"boxes": {}, "absent": []} for mark in sorted(marks)}
            for target, frame, *box in marks:
                targets[target]["boxes"][frame] = box
            for target, *stretch in record.get("absent", []):
                targets[target]["absent"].append(stretch)
            self.edit(Edits(targets=targets))
            for row in rows:
                self.rows[int(row["id"])][int(row["frame"])] = [row[key] for key in (*"xywh", "confidence", "lost")]
            self.events = {(int(row["frame"]), row["stream"], row["event"]) for row in _table(folder / "events.csv")}
        except (ValueError, KeyError, TypeError, IndexError):
            raise PuraError(
                f"{folder / 'tracks.csv'}: not as pura track wrote it for this footage; track it again"
            ) from None

    def as_record(self) -> dict[str, Any]:
        marks = [[one.id, one.first, *one.box] for one in self.stretches()]
        return {
            "marks": marks,
            "absent": [[at, *one] for at, edits in self.edits.targets.items() for one in edits.absent],
        }

    def store(self, path: Path, record: dict[str, Any]) -> None:
        state = {**record, "format": FORMAT, "edits": self.edits.model_dump(), "events": sorted(self.events)}
        content, rows = io.BytesIO(), {str(target): rows for target, rows in self.rows.items()}
        np.savez(content, state=np.frombuffer(json.dumps(state).encode(), np.uint8), **rows)  # type: ignore[arg-type]
        write_bytes(path, content.getbuffer())

    def restore(self, path: Path) -> None:
        state = stored_state(path)
        self.edit(Edits.model_validate(state["edits"]))
        self.events = {(frame, stream, event) for frame, stream, event in state["events"]}
        with np.load(path) as stored:
            for target, rows in self.rows.items():
                earlier = stored[str(target)][: len(rows)]
                rows[: len(earlier)] = earlier


def stored_state(path: Path) -> dict[str, Any]:
    try:
        with np.load(path) as stored:
            state = json.loads(stored["state"].tobytes())
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile):
        raise PuraError(f"{path}: damaged; delete it, and the review starts from the saved tracks") from None
    check_format(state["format"], FORMAT, path)
    return dict(state)


def _table(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text().splitlines())) if path.exists() else []
