"""One review: its edits, and the one job at a time that tracks, saves or exports in the background."""

import contextlib
import itertools
import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from pura.data.prefetch import prefetch
from pura.errors import PuraError, one_line
from pura.footage.marks import Mark
from pura.footage.outputs import Outputs
from pura.footage.pairing import Pair
from pura.footage.tracking import Cameras
from pura.footage.watch import Seen
from pura.records import file_digest
from pura.review.export import sequence_writer
from pura.review.pictures import Pictures
from pura.review.tracks import Edits, Stretch, Tracks, stored_state
from pura.tracker.inputs import checked_first_box
from pura.tracker.target import Result
from pura.tracker.tracker import Targets

log = logging.getLogger(__name__)
STATE = "review.npz"
_STORED_EVERY = 5  # seconds


class _Stopped(Exception):
    pass


class Session:
    def __init__(self, cameras: Cameras, folder: Path, targets: Targets, record: dict[str, Any], first: Pair) -> None:
        """`record` is what `pura track` keeps beside its results."""
        self.cameras, self.folder, self.targets, self.record = cameras, folder, targets, record
        self.times, self.size, self.first = cameras.footage.times(), first.size, first.number
        self.pictures = Pictures(cameras, self.times, self.size)
        self.tracks = Tracks(cameras.footage.last_number(self.times))
        self.lock, self.stops, self.thread = threading.RLock(), threading.Event(), threading.Thread()
        self.version = self.revision = 0  # of the edits, and of the rows
        self.job, self.progress, self.message, self.is_saved = "", 0.0, "", True
        self._open()

    def description(self) -> dict[str, Any]:
        footage = self.cameras.footage
        streams = list(itertools.compress(("visible", "thermal"), footage.has))
        frames = {"first": self.first, "last": self.tracks.last_frame, "times": self.times, "rate": footage.rate}
        return {**frames, "streams": streams, "size": self.size, "aspect": footage.pixel_aspect}

    def state(self) -> dict[str, Any]:
        with self.lock:
            job = {"job": self.job, "progress": self.progress, "message": self.message, "saved": self.is_saved}
            content = {**self.tracks.edits.model_dump(), "events": sorted(self.tracks.events)}
            return {
                **job,
                **content,
                "version": self.version,
                "revision": self.revision,
                "untracked": len(self.tracks.untracked()),
            }

    def edit(self, edits: Edits) -> None:
        for target in edits.targets.values():
            for frame, box in target.boxes.items():
                checked_first_box(box, *self.size)
                if not self.first <= frame <= self.tracks.last_frame:
                    raise PuraError(
                        f"there is no frame {frame}; they run from {self.first} to {self.tracks.last_frame}"
                    )
        if self.job in ("saving", "exporting"):
            raise PuraError(f"wait while it is {self.job}, or stop it")
        self.stop()
        with self.lock:
            self.tracks.edit(edits)
            self.version, self.revision, self.is_saved = self.version + 1, self.revision + 1, False
            self._store()
        self.track()

    def track(self) -> None:
        self._begin("tracking", self._track)

    def save(self) -> None:
        if not self.tracks.rows:
            raise PuraError("there is nothing to save; draw a box first")
        self._begin("saving", self._save)

    def export(self, target: int) -> None:
        if target not in self.tracks.rows:
            raise PuraError("there is no such target; draw a box first")
        self._begin("exporting", lambda: self._export(target))

    def stop(self) -> None:
        self.stops.set()
        if self.thread.is_alive():
            self.thread.join()

    def _open(self) -> None:
        path = self.folder / STATE
        if path.exists() and stored_state(path).get("results") != self._results():
            path.replace(path.with_suffix(".old.npz"))
            log.warning("%s has new results, so the earlier review is set aside as review.old.npz", self.folder)
        if path.exists():
            self.tracks.restore(path)
            self.is_saved = stored_state(path)["saved"]
        elif "marks" in self.record:
            self.tracks.read_results(self.folder, self.record)

    def _results(self) -> str | None:
        path = self.folder / "tracks.csv"
        return file_digest(path) if path.exists() else None

    def _store(self) -> None:
        with self.lock:
            self.tracks.store(
                self.folder / STATE, {"record": self.record, "results": self._results(), "saved": self.is_saved}
            )
            self.stored_at = time.monotonic()

    def _begin(self, job: str, work: Callable[[], str]) -> None:
        def run() -> None:
            try:
                message = work()
            except _Stopped:
                message = "Stopped."
            except Exception as error:  # the page must hear of it, and the review go on
                log.debug("%s failed", job, exc_info=True)
                message = f"Failed: {error if isinstance(error, PuraError) else one_line(error)}"
            with self.lock, contextlib.suppress(PuraError):
                self.job, self.message = "", message
                self._store()

        if self.job:
            raise PuraError(f"wait while it is {self.job}, or stop it")
        self.stops.clear()
        self.job, self.progress, self.message, self.stored_at = job, 0, "", time.monotonic()
        self.thread = threading.Thread(target=run, daemon=True)
        self.thread.start()

    def _pairs(self, cameras: Cameras, last: int) -> Iterator[Pair]:
        with contextlib.closing(prefetch(cameras.footage.pairs())) as pairs:
            for pair in itertools.takewhile(lambda pair: pair.number <= last, pairs):
                if self.stops.is_set():
                    raise _Stopped
                yield pair

    def _from(self, frame: int) -> Cameras:
        return replace(self.cameras, footage=replace(self.cameras.footage, start=self.times[frame - 1]))

    def _track(self) -> str:
        def write(pair: Pair, seen: Seen, results: dict[int, Result]) -> None:
            with self.lock:
                for target, result in results.items():
                    self.tracks.rows[target][pair.number] = *result.box, result.confidence, result.lost
                self.tracks.events |= {(pair.number, *event) for event in seen.events}
                self.revision, self.progress, self.is_saved = self.revision + 1, self.progress + 1 / total, False
            if time.monotonic() > self.stored_at + _STORED_EVERY:
                self._store()

        stretches: list[Stretch] = self.tracks.untracked()
        total = sum(one.last - one.first + 1 for one in stretches)
        for one in stretches:
            cameras = self._from(one.first)
            cameras.track(self._pairs(cameras, one.last), self.targets, [Mark(one.id, list(one.box))], write)
        return "Tracked." * bool(stretches)

    def _frames(self, cameras: Cameras, first: int, last: int) -> Iterator[tuple[Pair, Seen, dict[int, Result]]]:
        see, results = cameras.watch(), list(self.tracks.results())
        for pair in self._pairs(cameras, last):
            self.progress = (pair.number - first) / (last - first + 1)
            yield pair, see(pair, [one.box for one in results[pair.number].values()]), results[pair.number]

    def _save(self) -> str:
        cameras = self._from(self.first)
        with Outputs(
            self.folder, cameras.footage, sorted(self.tracks.rows), self.record.get("overlay", True)
        ) as outputs:
            outputs.record = self.record | self.tracks.as_record()
            try:
                for pair, seen, results in self._frames(cameras, self.first, self.tracks.last_frame):
                    outputs.add(pair.number, pair.time, seen.frame, results, seen.events)
            except BaseException:
                outputs.discard()
                raise
        self.record, self.is_saved = outputs.record, True
        return f"Saved in {self.folder}." + " Some frames are not tracked yet." * bool(self.tracks.untracked())

    def _export(self, target: int) -> str:
        if any(one.id == target for one in self.tracks.untracked()):
            raise PuraError("some of its frames are not tracked yet; press Track first")
        rows, name = self.tracks.shown(target), f"{Path(self.cameras.footage.locations[0]).stem}_{target}"
        shown = [frame for frame, row in enumerate(rows.tolist()) if not (row[5] or math.isnan(row[0]))]
        if not shown:
            raise PuraError("this target is absent in every frame")
        folder = self.folder / "sequences" / name
        with sequence_writer(folder, self.cameras.footage.has) as write:
            for _, seen, results in self._frames(self._from(shown[0]), shown[0], self.tracks.last_frame):
                write(seen.frame, results[target])
        return f"Exported to {folder}. Read it with --dataset_name custom --data_dir {folder.parent}"
