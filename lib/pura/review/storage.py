"""`review.npz`, which keeps a review between saves, and reading the results of `pura track` into one."""

import csv
import io
import itertools
import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from pura import migrations
from pura.errors import PuraError, check_format
from pura.files import write_bytes
from pura.review.edits import Edits, TargetEdits
from pura.review.tracks import Tracks

FORMAT = 3
STATE = "review.npz"


def store(path: Path, tracks: Tracks, more: dict[str, Any]) -> None:
    """Writes the edits and rows, with `more` entries for `stored_state` to return."""
    state = more | {
        "format": FORMAT,
        "edits": tracks.edits.model_dump(),
        "finished_backward": sorted(tracks.finished_backward),
    }
    arrays: dict[str, Any] = {"state": np.frombuffer(json.dumps(state).encode(), np.uint8)}
    arrays |= _arrays_of(tracks)
    content = io.BytesIO()
    np.savez(content, **arrays)
    write_bytes(path, content.getbuffer())


def stored_state(path: Path) -> dict[str, Any]:
    """All of a stored review but its rows."""
    try:
        with np.load(path) as stored:
            state = json.loads(stored["state"].tobytes())
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile):
        raise PuraError(f"{path}: damaged; delete it, and the review starts from the saved tracks") from None
    check_format(state["format"], FORMAT, path)
    return migrations.review_state(state)


def restore(path: Path, tracks: Tracks) -> None:
    """Fills empty `tracks` from a stored review."""
    state = stored_state(path)
    tracks.replace_edits(Edits.model_validate(state["edits"]))
    tracks.finished_backward = {(target, frame) for target, frame in state["finished_backward"]}
    with np.load(path) as stored:
        for name, rows in _arrays_of(tracks).items():
            earlier = stored.get(name, rows)[: len(rows)]
            rows[: len(earlier)] = earlier


def set_aside(path: Path) -> Path:
    """Renames a stored review, without replacing one that was set aside before."""
    names = (path.with_suffix(f".old{number if number > 1 else ''}.npz") for number in itertools.count(1))
    return path.replace(next(name for name in names if not name.exists()))


def _arrays_of(tracks: Tracks) -> dict[str, np.ndarray]:
    kinds = {"": tracks.forward, "backward ": tracks.backward, "stale ": tracks.stale, "contrast ": tracks.contrast}
    return {f"{prefix}{target}": rows for prefix, kind in kinds.items() for target, rows in kind.items()}


def read_results(folder: Path, record: dict[str, Any], tracks: Tracks) -> None:
    """Fills empty `tracks` from what `pura track` wrote. Without a record of the prompts, each first row is one."""
    try:
        rows = [{name: float(value) for name, value in row.items()} for row in _table(folder / "tracks.csv")]
        rows = [row for row in rows if 1 <= row["frame"] <= tracks.last_frame]
        first_rows = {int(row["id"]): row for row in reversed(rows)}
        first_boxes = [
            (target, int(row["frame"]), row["x"], row["y"], row["w"], row["h"]) for target, row in first_rows.items()
        ]
        targets: dict[int, TargetEdits] = {}
        for target, frame, x, y, w, h in sorted(record.get("marks") or first_boxes):
            targets.setdefault(target, TargetEdits()).boxes[frame] = x, y, w, h
        for target, first, last in record.get("absent", []):
            targets[target].absent.append((first, last))
            targets[target].marks[0] = targets[target].absent
        tracks.replace_edits(Edits(targets=targets))
        for row in rows:
            target, frame = int(row["id"]), int(row["frame"])
            direction = tracks.forward if frame >= min(targets[target].boxes) else tracks.backward
            direction[target][frame] = [row[name] for name in (*"xywh", "confidence", "lost")]
        tracks.finished_backward = {(target, frame) for target in targets for frame in targets[target].boxes}
        for stretch in tracks.stretches():
            is_before_first_box = stretch.is_backward and stretch.meets is None
            lacks_rows = np.isnan(tracks.own_rows(stretch)[stretch.first : stretch.last + 1]).any()
            if record.get("backward") and is_before_first_box and lacks_rows:  # the run was stopped
                tracks.finished_backward.remove((stretch.id, stretch.start.frame))
    except (ValueError, KeyError, TypeError, IndexError):
        problem = "not as pura track wrote it for this footage"
        raise PuraError(f"{folder / 'tracks.csv'}: {problem}; track it again") from None


def _table(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text().splitlines())) if path.exists() else []
