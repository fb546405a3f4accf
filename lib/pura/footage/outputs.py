"""What `pura track` writes. Rows go to disk as they come, under other names until all files can replace the old."""

import contextlib
import csv
import errno
import itertools
import json
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TextIO

import cv2
import numpy as np

from pura.errors import PuraError
from pura.files import cannot_write, write_text
from pura.footage.exchange import cvat_lines, mot_lines
from pura.footage.pairing import Footage
from pura.footage.prompts import Prompt
from pura.footage.watch import Event
from pura.media.video import video_writer
from pura.report.panels import panel
from pura.report.styles import color_of
from pura.tracker.target import Result

COLUMNS = ("frame", "time", "id", "x", "y", "w", "h", "confidence", "lost")
RECORD = "track.json"
_GROWING = ("boxes.txt", "tracks.csv", "events.csv")
_FILES = (*_GROWING, "shift.txt", "shift.png", "mot.txt", "cvat.xml", "overlay.mp4", RECORD)
_PANEL_WIDTH = 960
_LOST_COLOR = (170, 170, 170)


def refuse_to_replace(folder: Path, more: Iterable[str] = ()) -> None:
    """Raises `PuraError` if the folder holds results, or any file in `more`."""
    for name in (*_FILES, "boxes.partial.txt", *more):
        if (folder / name).exists():
            raise PuraError(f"{folder / name}: would be replaced; choose another --results_dir, or add --overwrite")


class Outputs:
    """Every file is complete up to the last frame, also when the run is stopped part-way."""

    def __init__(
        self, folder: Path, footage: Footage, ids: list[int], overlay: bool, lines: TextIO | None = None
    ) -> None:
        self.folder, self.footage, self.ids, self.overlay, self.lines = folder, footage, ids, overlay, lines
        self.shifts = array("f")
        self.events = Counter[str]()
        self.count = 0
        self.stack = contextlib.ExitStack()
        self.record: dict[str, Any] = {}  # what `pura review` needs to open these results
        self.prompts: list[Prompt] = []  # with their frames, for the record

    def __enter__(self) -> "Outputs":
        for stale in (*self.folder.glob(".overlay.*.part.mp4"), *map(self._partial, _FILES)):
            stale.unlink(missing_ok=True)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            self.stack.close()
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise error
            if self.count:
                self._derive()
                self._replace_earlier()
            elif isinstance(error, KeyboardInterrupt) and self.record and not self._has_earlier_results():
                write_text(self.folder / RECORD, self._record_text())  # so that a review has the user's boxes
        except OSError as failure:
            raise cannot_write(self.folder, failure) from None

    def add(
        self, number: int, time: float, frame: np.ndarray, results: Mapping[int, Result], events: Iterable[Event]
    ) -> None:
        if not self.count:
            self._open(time, frame)
        boxes, tracks, noticed = self.files
        first = results.get(min(self.ids, default=0), Result([0] * 4, 0))
        boxes.write("\t".join(_cells(first)) + "\n")
        for target, result in results.items():
            row = [str(number), f"{time:.3f}", str(target), *_cells(result), str(int(result.lost))]
            tracks.write(",".join(row) + "\n")
            if self.lines:
                record = dict(zip(COLUMNS, map(json.loads, row), strict=True)) | {"lost": result.lost}
                print(json.dumps(record), file=self.lines, flush=True)
        for stream, event in events:
            noticed.write(f"{number},{time:.3f},{stream},{event}\n")
            self.events[event] += 1
        self.shifts.append(first.signals.get("shift", np.nan))
        if self.overlay:
            self.write_frame(self._drawn(number, frame, results), time - self.began)
        self.count += 1
        self.last = number

    def discard(self) -> None:
        """Leave the earlier files as they are."""
        self.stack.close()
        self.count = 0
        for name in _FILES:
            self._partial(name).unlink(missing_ok=True)

    def _partial(self, name: str) -> Path:
        return self.folder / name.replace(".", ".partial.")

    def _open(self, time: float, frame: np.ndarray) -> None:
        self.began = time
        self.size = frame.shape[1], len(frame)
        self.files = [self.stack.enter_context(self._partial(name).open("w", buffering=1)) for name in _GROWING]
        self.files[1].write(",".join(COLUMNS) + "\n")
        self.files[2].write("frame,time,stream,event\n")
        if self.overlay:
            self.write_frame = self.stack.enter_context(video_writer(self._partial("overlay.mp4"), self.footage.rate))

    def _drawn(self, number: int, frame: np.ndarray, results: Mapping[int, Result]) -> np.ndarray:
        stretch = self.footage.pixel_aspect
        if stretch != 1:
            frame = cv2.resize(frame, (max(round(frame.shape[1] * stretch), 1), len(frame)))
        boxes = [
            (
                np.multiply(result.box, [stretch, 1] * 2),
                _LOST_COLOR if result.lost else color_of(self.ids.index(target)),
            )
            for target, result in results.items()
        ]
        states = [f"id {target}: {_state_of(result)}" for target, result in results.items()]
        caption = ", ".join([f"frame {number}", *states])
        width = min(frame.shape[1], _PANEL_WIDTH)
        labels = list(map(str, results))
        panels: list[np.ndarray] = []
        for image in itertools.compress((frame[..., :3], frame[..., 3:]), self.footage.has):
            panels.append(panel(image, boxes, "" if panels else caption, width, labels))
        return np.hstack(panels)

    def _derive(self) -> None:
        at_least = self.last if self.footage.has_ended else self.last + 1
        frames = max(self.footage.frames or at_least, self.last)
        texts = {"mot.txt": mot_lines(self._rows()), "cvat.xml": cvat_lines(self._rows, self.ids, frames, self.size)}
        if not np.isnan(self.shifts).all():
            texts["shift.txt"] = (f"{value:.3f}\n" for value in self.shifts)
            with contextlib.suppress(ImportError):  # the light install has no matplotlib
                from pura.report.shift_plot import shift_plot

                shift_plot({"input": self.shifts}, "How far the input has shifted").savefig(self._partial("shift.png"))
        if self.record:
            texts[RECORD] = iter([self._record_text()])
        for name, lines in texts.items():
            with self._partial(name).open("w") as file:
                file.writelines(lines)

    def _record_text(self) -> str:
        marks = [[prompt.id, prompt.frame, *prompt.box] for prompt in self.prompts]
        return json.dumps(self.record | {"marks": marks}, indent=2) + "\n"

    def _has_earlier_results(self) -> bool:
        return any((self.folder / name).exists() for name in _FILES)

    def _replace_earlier(self) -> None:
        """Renames the new files, which needs no room on the disk. At no moment do two runs' files stand together."""
        for name in reversed(_FILES):
            (self.folder / name).unlink(missing_ok=True)
        for name in _FILES:
            if self._partial(name).exists():
                self._partial(name).replace(self.folder / name)

    def _rows(self) -> Iterator[dict[str, str]]:
        with self._partial("tracks.csv").open() as file:
            yield from csv.DictReader(file)


def _cells(result: Result) -> list[str]:
    return [*(f"{value:.2f}" for value in result.box), f"{result.confidence:.3f}"]


def _state_of(result: Result) -> str:
    return "lost" if result.lost else f"{result.confidence:.0%} sure"
