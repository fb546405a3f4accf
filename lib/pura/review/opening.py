"""Deciding what a review starts from: its own stored edits, the results of `pura track`, or nothing."""

import contextlib
import logging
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
                return cls(folder, state["record"], "review")
        return cls(folder, record, "results" if (folder / "tracks.csv").exists() else "nothing")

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
        session = Session(cameras, self.folder, targets, self.record, first)
        if self.content == "review":
            session.restore()
            return session
        stored = self.folder / storage.STATE
        if stored.exists():
            stored.replace(stored.with_suffix(".old.npz"))
            log.warning("the earlier review in %s is of other results, and is set aside as review.old.npz", self.folder)
        if self.content == "results":
            storage.read_results(self.folder, self.record, session.tracks)
        return session
