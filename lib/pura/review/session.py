"""One review: it applies the pages' edits, keeps them, and tracks, saves and exports in the background."""

import contextlib
import itertools
import secrets
import threading
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pura.errors import PuraError
from pura.footage.cameras import Cameras, Watch
from pura.footage.outputs import Outputs
from pura.footage.pairing import Pair
from pura.footage.prompts import Prompt
from pura.footage.replay import Replay
from pura.footage.watch import Seen
from pura.records import file_digest
from pura.review import storage
from pura.review.edits import MOST_TARGETS, Applied, Edit, SetBox
from pura.review.export import export_sequences
from pura.review.jobs import Jobs
from pura.review.pictures import Pictures
from pura.review.tracks import Stretch, Tracks
from pura.tracker.inputs import checked_first_box
from pura.tracker.target import Result
from pura.tracker.targets import Targets
from pura.tta.preprocessing.light import shift_of

_STORED_EVERY = 5  # seconds, while it tracks
_REMEMBERED_EDITS = 200
_LASTING_EVENTS = ("zoom", "polarity")  # after these, the cameras are not as they began
_FRAMES_BEFORE_EVENT = 30  # from which a watch learns what is usual


class Session:
    """The review of some footage in `folder`. `record` is what `pura track` keeps beside its results."""

    def __init__(self, cameras: Cameras, folder: Path, targets: Targets, record: dict[str, Any], first: Pair) -> None:
        self.cameras, self.folder, self.targets, self.record = cameras, folder, targets, record
        self.size = first.size
        self.replay = Replay(cameras.footage)
        self.pictures = Pictures(cameras, self.replay.times, self.size)
        self.tracks = Tracks(first.number, cameras.footage.last_number(self.replay.times))
        self.jobs = Jobs({"tracking": self._track, "saving": self._save, "exporting": self._export}, self._store)
        self.lock = threading.RLock()
        self.applied: dict[str, Applied] = {}  # the latest edits, by their keys
        self.name = secrets.token_hex(8)  # by which the results that it saves are known as its own
        self.revision = secrets.randbelow(2**40)  # it rises with each change, and differs after a restart
        self.is_saved = True
        self.stored_at = time.monotonic()

    def restore(self) -> None:
        """Goes on with the review that the folder keeps."""
        path = self.folder / storage.STATE
        state = storage.stored_state(path)
        storage.restore(path, self.tracks)
        self.is_saved = state["saved"]
        self.name = state.get("name", self.name)
        self.applied = {key: Applied.model_validate(applied) for key, applied in state["applied"].items()}

    def description(self) -> dict[str, Any]:
        """What a page needs to know of the footage."""
        footage = self.cameras.footage
        return {
            "first": self.tracks.first_frame,
            "last": self.tracks.last_frame,
            "times": self.replay.times,
            "rate": footage.rate,
            "streams": list(itertools.compress(("visible", "thermal"), footage.has)),
            "size": self.size,
            "aspect": footage.pixel_aspect,
        }

    def state(self) -> dict[str, Any]:
        """What a page shows, except for the rows."""
        job = self.jobs.running  # first: a job that ends meanwhile must not look finished with its rows still to come
        with self.lock:
            unchecked = self.tracks.unchecked()
            return {
                "job": job,
                "waiting": sorted(self.jobs.waiting),
                "progress": self.jobs.progress,
                "message": self.jobs.message,
                "saved": self.is_saved,
                "revision": self.revision,
                "targets": self.tracks.edits.model_dump()["targets"],
                "events": sorted(self.tracks.events),
                "untracked": len(self.tracks.untracked()),
                "unchecked": len(unchecked),
                "first_unchecked": unchecked[0] if unchecked else None,
            }

    def edit(self, edit: Edit) -> Applied:
        """Applies an edit, unless it has been applied before. It is on the disk when this returns."""
        self._check(edit)
        with self.lock:
            if edit.key not in self.applied:
                edits = self.tracks.edits.model_copy(deep=True)
                applied = edits.apply(edit.operations)
                if len(edits.targets) > MOST_TARGETS:
                    raise PuraError(f"a review has at most {MOST_TARGETS} targets")
                self.tracks.replace_edits(edits)
                self.applied = dict([*self.applied.items(), (edit.key, applied)][-_REMEMBERED_EDITS:])
                self._note_change()
            self._store()
            applied = self.applied[edit.key]
        self.track()
        return applied

    def track(self) -> None:
        self.jobs.request("tracking")

    def save(self) -> None:
        """Writes the files that `pura track` writes, once any tracking has ended."""
        if not self.tracks.edits.targets:
            raise PuraError("there is nothing to save; draw a box first")
        self.jobs.request("saving")

    def export(self) -> None:
        """Tracks what is left, saves, and writes every target as a labelled sequence."""
        if not self.tracks.edits.targets:
            raise PuraError("there is nothing to export; draw a box first")
        self.jobs.request("tracking", "saving", "exporting")

    def stop(self) -> None:
        self.jobs.stop()

    def _check(self, edit: Edit) -> None:
        first, last = self.tracks.first_frame, self.tracks.last_frame
        for operation in edit.operations:
            frames = [operation.frame] if isinstance(operation, SetBox) else [operation.first, operation.last]
            for frame in frames:
                if not first <= frame <= last:
                    raise PuraError(f"there is no frame {frame}; they run from {first} to {last}")
            if isinstance(operation, SetBox) and operation.box is not None:
                checked_first_box(operation.box, *self.size)

    def _note_change(self) -> None:
        self.revision += 1
        self.is_saved = False

    def _store(self) -> None:
        with self.lock:
            more = {
                "name": self.name,
                "record": self.record,
                "results": results_digest(self.folder),
                "saved": self.is_saved,
                "applied": {key: applied.model_dump() for key, applied in self.applied.items()},
            }
            storage.store(self.folder / storage.STATE, self.tracks, more)
            self.stored_at = time.monotonic()

    def _pairs(self, first: int, last: int) -> Iterator[Pair]:
        """From frame `first` to frame `last`, in either direction."""
        with contextlib.closing(self.replay.pairs(first, last)) as pairs:
            for count, pair in enumerate(pairs):
                self.jobs.check()
                self.jobs.progress = count / (abs(last - first) + 1)
                yield pair

    def _track(self) -> str:
        message = ""
        while True:
            with self.lock:
                untracked = self.tracks.untracked()
            if not untracked:
                return message
            self._track_stretch(untracked[0])
            message = "Tracked."

    def _track_stretch(self, stretch: Stretch) -> None:
        """Goes on while the edits keep the stretch, so an edit elsewhere costs it nothing."""
        goes_on = True

        def pairs() -> Iterator[Pair]:
            end = stretch.first if stretch.is_backward else self.tracks.last_frame
            for pair in self._pairs(stretch.start.frame, end):
                yield pair
                if not goes_on:
                    return
            raise PuraError("the footage ends early, and may be damaged")

        def write(pair: Pair, seen: Seen, results: dict[int, Result]) -> None:
            nonlocal goes_on
            with self.lock:
                goes_on = self.tracks.add(stretch, pair.number, results[stretch.id])
                if not stretch.is_backward:
                    self.tracks.events |= {(pair.number, *event) for event in seen.events}
                self._note_change()
            if time.monotonic() > self.stored_at + _STORED_EVERY:
                self._store()

        prompt = Prompt(stretch.id, list(stretch.start.box))
        self.cameras.track(pairs(), self.targets, [prompt], write, self._watch_before(stretch.start.frame))

    def _watch_before(self, frame: int) -> Watch:
        """A watch that knows what the cameras have done before this frame."""
        see = self.cameras.watch(self.size)
        with self.lock:
            changes = [at for at, _, event in self.tracks.events if at <= frame and event in _LASTING_EVENTS]
        if changes:
            for pair in self._pairs(max(min(changes) - _FRAMES_BEFORE_EVENT, self.tracks.first_frame), frame - 1):
                see(pair, [])
        return see

    def _save(self) -> str:
        with self.lock:
            if self.is_saved:
                return f"Nothing has changed since {self.folder} was saved."
            revision = self.revision
            results = self.tracks.results()
            targets = self.tracks.edits.targets
            is_whole = not self.tracks.untracked()
        if not targets:
            return "There is nothing to save."
        absent = [[target, *stretch] for target, edits in targets.items() for stretch in edits.absent]
        outputs = Outputs(self.folder, self.cameras.footage, sorted(targets), self.record.get("overlay", True))
        outputs.record = self.record | {"absent": absent, "review": self.name}
        outputs.prompts = [
            Prompt(target, list(box), frame)
            for target in targets
            for frame, box in sorted(targets[target].boxes.items())
        ]
        keeps_shift = (self.folder / "shift.txt").exists()
        see = self.cameras.watch(self.size)
        with outputs:
            try:
                for pair in self._pairs(self.tracks.first_frame, self.tracks.last_frame):
                    found = results[pair.number]
                    seen = see(pair, [result.box for result in found.values()])
                    if keeps_shift:
                        signals = {"shift": shift_of(seen.frame)}
                        found = {target: replace(result, signals=signals) for target, result in found.items()}
                    outputs.add(pair.number, pair.time, seen.frame, found, seen.events)
            except BaseException:
                outputs.discard()
                raise
        with self.lock:
            self.is_saved = revision == self.revision
        return f"Saved in {self.folder}." + ("" if is_whole else " Some frames are not tracked yet.")

    def _export(self) -> str:
        with self.lock:
            if self.tracks.untracked() or not self.is_saved:  # an edit has come meanwhile
                self.export()
                return ""
            labels = {target: self._labels(target) for target in self.tracks.edits.targets}
            unchecked = len(self.tracks.unchecked())
        labels = {target: rows for target, rows in labels.items() if rows.any()}
        if not labels:
            raise PuraError("every target is absent in every frame")
        pairs = self._pairs(self.tracks.first_frame, self.tracks.last_frame)
        frames = ((pair.number, self.pictures.of_cameras(pair)) for pair in pairs)
        folder = self.folder / "sequences"
        export_sequences(folder, Path(self.cameras.footage.locations[0]).stem, labels, frames)
        doubt = f" {unchecked} boxes are from frames where the tracker was lost." if unchecked else ""
        return f"Exported to {folder}.{doubt} Read it with --dataset_name custom --data_dir {folder}"

    def _labels(self, target: int) -> np.ndarray:
        """Its boxes by frame. They are zero before it begins, and where the user has marked it absent."""
        return np.where(self.tracks.absent(target)[:, None], 0, np.nan_to_num(self.tracks.rows(target)[:, :4]))


def results_digest(folder: Path) -> str | None:
    """Tells the saved tracks in a folder from any others."""
    path = folder / "tracks.csv"
    return file_digest(path) if path.exists() else None
