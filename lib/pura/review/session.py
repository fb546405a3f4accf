"""One review: it applies the pages' edits, keeps them, and tracks, saves and exports in the background."""

import contextlib
import itertools
import secrets
import threading
import time
from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pura.errors import PuraError
from pura.footage.cameras import Cameras
from pura.footage.history import CameraHistory
from pura.footage.outputs import Outputs
from pura.footage.pairing import Pair
from pura.footage.prompts import Prompt
from pura.footage.replay import Replay
from pura.footage.watch import CameraState, WatchedFrame
from pura.records import file_digest
from pura.review import storage
from pura.review.edits import MOST_TARGETS, Applied, Edit, SetBox
from pura.review.export import export_sequences
from pura.review.jobs import Jobs
from pura.review.pictures import Pictures, streams_of
from pura.review.tracking import StretchTracker
from pura.review.tracks import Tracks
from pura.tracker.inputs import checked_first_box
from pura.tracker.targets import Targets
from pura.tta.preprocessing.auto import shift_of

_STORED_EVERY = 5  # seconds, while it tracks
_REMEMBERED_EDITS = 200


class Session:
    """The review of some footage in `folder`. `record` is what `pura track` keeps beside its results."""

    def __init__(self, cameras: Cameras, folder: Path, targets: Targets, record: dict[str, Any], first: Pair) -> None:
        self.cameras, self.folder, self.record = cameras, folder, record
        self.size = first.size
        self.replay = Replay(cameras.footage)
        self.history = CameraHistory(cameras, self.size)
        self.pictures = Pictures(self.history, self.replay.times, self._boxes_at)
        self.tracks = Tracks(first.number, cameras.footage.last_number(self.replay.times))
        self.jobs = Jobs({"tracking": self._track, "saving": self._save, "exporting": self._export}, self._store)
        self.lock = threading.RLock()
        self.tracker = StretchTracker(self.tracks, self.lock, targets, self.history, self._pairs, self._note_row)
        self.watcher = threading.Thread(target=self._watch, daemon=True)
        self.is_watched = False  # whether the history covers all of the footage
        self.is_closed = False
        self.was_unfinished = False  # when it was opened
        self.applied: dict[str, Applied] = {}  # the latest edits, by their keys
        self.name = secrets.token_hex(8)  # by which the results that it saves are known as its own
        self.revision = secrets.randbelow(2**40)  # it rises with each change, and differs after a restart
        self.is_saved = True
        self.stored_at = time.monotonic()

    def restore(self, is_watched_alike: bool) -> None:
        """Goes on with the review that the folder keeps, and with its cameras' history if that still holds."""
        path = self.folder / storage.STATE
        state = storage.stored_state(path)
        storage.restore(path, self.tracks)
        self.is_saved = state["saved"]
        self.name = state.get("name", self.name)
        self.applied = {key: Applied.model_validate(applied) for key, applied in state["applied"].items()}
        if is_watched_alike and state["is_watched"]:
            self.history.events = {(frame, stream, event) for frame, stream, event in state["events"]}
            self.history.changes = [
                (frame, CameraState(*map(tuple, parts))) for frame, parts in state["camera_changes"]
            ]
            self.is_watched = True

    def begin(self) -> None:
        """Starts the work that is left: watching the footage for its cameras' events, and tracking."""
        if not self.is_watched:
            self.watcher.start()
        self.was_unfinished = bool(self.tracks.untracked())
        if self.was_unfinished:
            self.track()

    def close(self) -> None:
        self.is_closed = True
        if self.watcher.is_alive():
            self.watcher.join()
        self.stop()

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
            "is_aligned": self.cameras.alignment.mapping is not None,
            "uses": self.cameras.alignment.uses,
            "offset": footage.offset,
        }

    def state(self) -> dict[str, Any]:
        """What a page shows, except for the rows."""
        # These first: work that ends meanwhile must not look finished, with its rows still to come.
        is_watching = self.watcher.is_alive()
        job = self.jobs.running
        with self.lock:
            unchecked = self.tracks.unchecked()
            return {
                "job": job,
                "waiting": sorted(self.jobs.waiting),
                "progress": self.jobs.progress,
                "message": self.jobs.message,
                "saved": self._is_on_disk(),
                "is_watching": is_watching,
                "was_unfinished": self.was_unfinished,
                "camera_changes": len(self.history.changes),
                "revision": self.revision,
                "targets": self.tracks.edits.model_dump()["targets"],
                "events": sorted(self.history.events),
                "untracked": len(self.tracks.untracked()),
                "unchecked": len(unchecked),
                "first_unchecked": unchecked[0] if unchecked else None,
            }

    def page_rows(self, target: int) -> np.ndarray:
        """A target's rows, with two more columns: whether a row is stale, and whether one stream sees nothing there."""
        with self.lock:
            if target not in self.tracks.edits.targets:
                return np.zeros(0)
            tracks = self.tracks
            return np.column_stack([tracks.rows(target), tracks.is_stale(target), tracks.is_one_sided(target)])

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
                boxes = [operation for operation in edit.operations if isinstance(operation, SetBox)]
                self.tracker.focus = boxes[-1].frame if boxes else self.tracker.focus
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
        if not (self.tracks.edits.targets or (self.folder / "tracks.csv").exists()):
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

    def _note_row(self) -> None:
        with self.lock:
            self._note_change()
        if time.monotonic() > self.stored_at + _STORED_EVERY:
            self._store()

    def _is_on_disk(self) -> bool:
        """Whether the files of a save are there, and match the page."""
        has_files = all((self.folder / name).exists() for name in ("tracks.csv", "boxes.txt", "mot.txt", "cvat.xml"))
        return self.is_saved and (has_files or not self.tracks.edits.targets)

    def _boxes_at(self, frame: int) -> list[list[float]]:
        with self.lock:
            return [row[:4].tolist() for row in self.tracks.rows_at(frame).values()]

    def _store(self) -> None:
        with self.lock:
            more = {
                "name": self.name,
                "record": self.record,
                "results": results_digest(self.folder),
                "saved": self.is_saved,
                "is_watched": self.is_watched,
                "events": sorted(self.history.events),
                "camera_changes": self.history.changes,
                "applied": {key: applied.model_dump() for key, applied in self.applied.items()},
            }
            storage.store(self.folder / storage.STATE, self.tracks, more)
            self.stored_at = time.monotonic()

    def _pairs(self, first: int, last: int) -> Generator[Pair, None, None]:
        """From frame `first` to frame `last`, in either direction."""
        with contextlib.closing(self.replay.pairs(first, last)) as pairs:
            for count, pair in enumerate(pairs):
                self.jobs.check()
                self.jobs.progress = count / (abs(last - first) + 1)
                yield pair

    def _watched_frames(self, pairs: Iterable[Pair]) -> Iterator[tuple[Pair, WatchedFrame]]:
        """The footage from its start, as `pura track` would see it with the review's boxes."""
        watch = self.cameras.watch(self.size)
        before: list[list[float]] = []  # a frame's contrast is set before it is tracked
        for pair in pairs:
            boxes = self._boxes_at(pair.number)
            yield pair, watch(pair, before or boxes)
            before = boxes

    def _watch(self) -> None:
        """Goes through the footage once, beside the jobs. Damage is reported by the job that meets it."""
        pairs = self.replay.pairs(self.tracks.first_frame, self.tracks.last_frame)
        with contextlib.closing(pairs), contextlib.suppress(PuraError, OSError):
            for pair, watched in self._watched_frames(pairs):
                if self.is_closed:
                    return
                with self.lock:
                    self.history.note(pair.number, watched)
                    for target, row in self.tracks.rows_at(pair.number).items():
                        self.tracks.note_contrast(target, pair.number, watched.frame, row[:4].tolist())
        with self.lock:
            self.is_watched = True
            self.revision += 1
        if self.tracker.was_misled():
            self.track()

    def _track(self) -> str:
        has_tracked = self.tracker.track_all()
        self.was_unfinished = False
        return "Tracked." if has_tracked else ""

    def _save(self) -> str:
        with self.lock:
            if self._is_on_disk():
                return f"Nothing has changed since {self.folder} was saved."
            revision = self.revision
            results = self.tracks.results()
            targets = self.tracks.edits.targets
            is_whole = not self.tracks.untracked()
        absent = [[target, *stretch] for target, edits in targets.items() for stretch in edits.absent]
        outputs = Outputs(self.folder, self.cameras.footage, sorted(targets), self.record.get("overlay", True))
        outputs.record = self.record | {"absent": absent, "review": self.name}
        outputs.prompts = [
            Prompt(target, list(box), frame)
            for target in targets
            for frame, box in sorted(targets[target].boxes.items())
        ]
        keeps_shift = (self.folder / "shift.txt").exists()
        with outputs:
            try:
                for pair, seen in self._watched_frames(self._pairs(self.tracks.first_frame, self.tracks.last_frame)):
                    found = results[pair.number]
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
        while self.watcher.is_alive():  # it may find that some frames must be tracked again
            self.jobs.check()
            self.watcher.join(0.1)
        with self.lock:
            if self.tracks.untracked() or self.tracker.was_misled() or not self.is_saved:
                self.export()
                return ""
            labels = {target: self._labels(target) for target in self.tracks.edits.targets}
            unchecked = len(self.tracks.unchecked())
            one_sided = sum(int(self.tracks.is_one_sided(target).sum()) for target in labels)
        labels = {target: rows for target, rows in labels.items() if rows.any()}
        if not labels:
            raise PuraError("every target is absent in every frame")
        pairs = self._pairs(self.tracks.first_frame, self.tracks.last_frame)
        has = self.cameras.footage.has
        frames = ((pair.number, streams_of(watched, has)) for pair, watched in self._watched_frames(pairs))
        folder = self.folder / "sequences"
        export_sequences(folder, Path(self.cameras.footage.locations[0]).stem, labels, frames)
        doubt = f" {unchecked} boxes are from frames where the tracker was lost." if unchecked else ""
        if one_sided:
            doubt += f" In {one_sided} boxes, one stream shows next to nothing; D goes to them."
        return f"Exported to {folder}.{doubt} Read it with --dataset_name custom --data_dir {folder}"

    def _labels(self, target: int) -> np.ndarray:
        """Its boxes by frame. They are zero before it begins, and where the user has marked it absent."""
        return np.where(self.tracks.absent(target)[:, None], 0, np.nan_to_num(self.tracks.rows(target)[:, :4]))


def results_digest(folder: Path) -> str | None:
    """Tells the saved tracks in a folder from any others."""
    path = folder / "tracks.csv"
    return file_digest(path) if path.exists() else None
