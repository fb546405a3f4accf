"""What `pura track` writes: rows as they come, and other tools' formats at the end."""

import contextlib
import csv
import json
from array import array
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from pura.data.video import video_writer
from pura.errors import PuraError
from pura.files import atomic, cannot_write, write_text
from pura.footage.pairing import Pair
from pura.report.panels import panel
from pura.report.styles import color_of

COLUMNS = ("frame", "time", "id", "x", "y", "w", "h", "confidence", "lost")
_PANEL_WIDTH = 960
_LOST_COLOR = (170, 170, 170)
_DERIVED = ("shift.txt", "shift.png", "mot.txt", "cvat.xml", "overlay.mp4")
Results = Sequence[Mapping[str, Any]]


def refuse_earlier_run(folder: Path) -> None:
    if earlier := next(folder.glob("boxes*.txt"), None):
        raise PuraError(f"{earlier}: holds an earlier run; choose another --results_dir, or add --overwrite")


class Outputs(contextlib.ExitStack):
    """Every file is complete up to the last frame, also when the run is stopped part-way."""

    def __init__(self, folder: Path, rate: float, streams: Sequence[bool], overlay: bool, lines: TextIO | None) -> None:
        super().__init__()
        for stale in (*folder.glob(".overlay.*.part.mp4"), *(folder / name for name in _DERIVED)):
            stale.unlink(missing_ok=True)
        self.folder, self.rate, self.overlay, self.lines = folder, rate, overlay, lines
        self.shown = [slice(3 * modality, 3 * modality + 3) for modality in range(2) if streams[modality]]
        self.shifts, self.count, self.targets, self.began = array("f"), 0, 0, 0.0

    def add(self, pair: Pair, frame: np.ndarray, results: Results, shift: float | None) -> None:
        if not self.count:
            self._open(pair, len(results))
        for target, result in enumerate(results, 1):
            box, confidence = [f"{value:.2f}" for value in result["target_bbox"]], f"{result['confidence']:.3f}"
            row = [str(pair.number), f"{pair.time:.3f}", str(target), *box, confidence, str(int(result["lost"]))]
            self.tracks.write(",".join(row) + "\n")
            if target == 1:
                self.boxes.write("\t".join([*box, confidence]) + "\n")
            if self.lines:
                record = dict(zip(COLUMNS, map(json.loads, row), strict=True)) | {"lost": bool(result["lost"])}
                print(json.dumps(record), file=self.lines, flush=True)
        if shift is not None:
            self.shifts.append(shift)
        if self.overlay:
            self.write_frame(self._drawn(pair.number, frame, results), pair.time - self.began)
        self.count += 1

    def _open(self, first: Pair, targets: int) -> None:
        self.began, self.targets = first.time, targets
        if self.overlay:
            self.write_frame = self.enter_context(video_writer(self.folder / "overlay.mp4", self.rate))
        self.callback(self._derive)
        self.boxes, self.tracks = (
            self.enter_context(_growing(self.folder / name)) for name in ("boxes.txt", "tracks.csv")
        )
        self.tracks.write(",".join(COLUMNS) + "\n")

    def _drawn(self, number: int, frame: np.ndarray, results: Results) -> np.ndarray:
        boxes = [
            (np.array(result["target_bbox"]), _LOST_COLOR if result["lost"] else color_of(index))
            for index, result in enumerate(results)
        ]
        caption = f"#{number}" + "".join(f"  {one['confidence']:.2f}" + " lost" * one["lost"] for one in results)
        width = min(frame.shape[1], _PANEL_WIDTH)
        return np.hstack([panel(frame[..., channels], boxes, caption, width) for channels in self.shown])

    def _derive(self) -> None:
        if not self.count:
            return
        with atomic(self.folder / "mot.txt") as scratch, scratch.open("w") as file:
            seen = (row for row in self._rows() if row["lost"] == "0")
            file.writelines(map(_mot_line, seen))
        with atomic(self.folder / "cvat.xml") as scratch, scratch.open("w") as file:
            file.write('<?xml version="1.0" encoding="utf-8"?>\n<annotations>\n  <version>1.1</version>\n')
            for target in range(self.targets):
                file.write(f'  <track id="{target}" label="target" source="auto">\n')
                file.writelines(_cvat_box(row) for row in self._rows() if int(row["id"]) == target + 1)
                file.write("  </track>\n")
            file.write("</annotations>\n")
        if self.shifts:
            self._write_shifts()

    def _rows(self) -> Iterator[dict[str, str]]:
        with (self.folder / "tracks.csv").open() as file:
            yield from csv.DictReader(file)

    def _write_shifts(self) -> None:
        write_text(self.folder / "shift.txt", "".join(f"{value:.3f}\n" for value in self.shifts))
        try:
            from pura.report.shift_plot import shift_plot
        except ImportError:  # the light install has no matplotlib
            return
        with atomic(self.folder / "shift.png") as scratch:
            shift_plot({"search region": self.shifts}, "How far the input has shifted").savefig(scratch)


def _mot_line(row: dict[str, str]) -> str:
    """MOTChallenge counts frames and pixels from 1."""
    corner = f"{float(row['x']) + 1:.2f},{float(row['y']) + 1:.2f}"
    return f"{row['frame']},{row['id']},{corner},{row['w']},{row['h']},{row['confidence']},-1,-1,-1\n"


def _cvat_box(row: dict[str, str]) -> str:
    x, y, w, h = (float(row[name]) for name in "xywh")
    state = f'frame="{int(row["frame"]) - 1}" keyframe="1" outside="{row["lost"]}" occluded="0"'
    return f'    <box {state} xtl="{x:.2f}" ytl="{y:.2f}" xbr="{x + w:.2f}" ybr="{y + h:.2f}" z_order="0"/>\n'


@contextlib.contextmanager
def _growing(path: Path) -> Iterator[TextIO]:
    """Rows go to disk one by one under another name, so even a killed process leaves them behind."""
    growing = path.with_suffix(f".partial{path.suffix}")
    try:
        with growing.open("w", buffering=1) as file:
            yield file
    except BaseException as error:
        if isinstance(error, OSError) and not isinstance(error, BrokenPipeError):
            raise cannot_write(growing, error) from None
        growing.replace(path)
        raise
    growing.replace(path)
