"""Deciding what a review starts from: its own stored edits, the results of `pura track`, or nothing."""

import contextlib
import logging
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pura.errors import PuraError
from pura.files import read_record
from pura.footage.cameras import FORMAT, Cameras
from pura.footage.outputs import RECORD, refuse_to_replace
from pura.review import storage
from pura.review.session import Session, results_digest
from pura.tracker.targets import Targets

log = logging.getLogger(__name__)


@dataclass
class Opening:
    """What a folder holds for a review. `record` names the footage and the tracker, as `track.json` does."""

    folder: Path
    record: dict[str, Any]
    content: Literal["review", "results", "nothing"]

    @classmethod
    def of(cls, folder: Path) -> "Opening":
        """The stored review, unless `pura track` has written new results since."""
        record = read_record(folder / RECORD, FORMAT) if (folder / RECORD).exists() else {}
        if (folder / storage.STATE).exists():
            state = storage.stored_state(folder / storage.STATE)
            saved_by_review = "review" in record and record["review"] == state.get("name")
            if not record or saved_by_review or state["results"] == results_digest(folder):
                return cls(folder, _relocated(state["record"], folder), "review")
        has_results = "marks" in record or (folder / "tracks.csv").exists()
        return cls(folder, _relocated(record, folder), "results" if has_results else "nothing")

    def stored_cameras(self) -> Cameras:
        if "footage" not in self.record:
            raise PuraError(f"{self.folder}: nothing here names the footage; give --visible, --thermal or both")
        try:
            return Cameras.from_json(self.record)
        except (KeyError, TypeError, AttributeError):
            raise PuraError(f"{self.folder / RECORD}: damaged; give --visible, --thermal or both") from None

    def is_of(self, cameras: Cameras) -> bool:
        """Whether what the folder holds is of this footage."""
        return self.record.get("footage") == cameras.footage.as_json()

    def start_empty(self, overwrite: bool) -> None:
        """Begins a review of other footage. Raises `PuraError` if that replaces something without `overwrite`."""
        if not overwrite:
            refuse_to_replace(self.folder, [storage.STATE])
        self.record = {}
        self.content = "nothing"

    def session(self, cameras: Cameras, targets: Targets, align: str | None, has_new_cameras: bool) -> Session:
        """Opens the review. The folder must be locked."""
        with contextlib.closing(cameras.footage.pairs()) as pairs:
            first = next(pairs)
        if has_new_cameras:
            cameras.align(first, None, align, self.folder)
            self.record |= cameras.as_json()
        self.record["folder"] = str(self.folder.absolute())
        session = Session(cameras, self.folder, targets, self.record, first)
        if self.content == "review":
            session.restore(is_watched_alike=not has_new_cameras)
            return session
        stored = self.folder / storage.STATE
        if stored.exists():
            name = storage.set_aside(stored).name
            log.warning("the earlier review in %s is of other results, and is set aside as %s", self.folder, name)
        if self.content == "results":
            storage.read_results(self.folder, self.record, session.tracks)
        return session


def _relocated(record: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The record of a folder that may have moved. A file that has moved along with it is named at its new place."""
    earlier = record.get("folder")

    def moved(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: moved(entry) for key, entry in value.items()}
        if isinstance(value, list):
            return list(map(moved, value))
        if not (isinstance(value, str) and Path(value).is_absolute()):
            return value
        with contextlib.suppress(ValueError):  # on another drive
            now = os.path.normpath(folder.absolute() / os.path.relpath(value, earlier))
            if Path(now).exists() or Path(now.rpartition("#")[0] or now).exists():
                return now
        return value

    return moved(record) if isinstance(earlier, str) else record
