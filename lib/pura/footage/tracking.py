"""Tracking users' own recordings."""

import contextlib
import itertools
from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TextIO

import numpy as np

from pura.data.prefetch import prefetch
from pura.data.video import video_writer
from pura.errors import PuraError
from pura.files import atomic, cannot_write, one_writer, write_text
from pura.footage.pairing import Footage
from pura.progress import progress
from pura.report.drawing import COLORS, panel
from pura.report.shift_plot import shift_plot
from pura.tracker.loop import AnyTracker, signals_of

_PANEL_WIDTH = 960
_LOST_COLOR = (170, 170, 170)


def track_footage(tracker: AnyTracker, footage: Footage, box: list[float], folder: Path, overwrite: bool) -> int:
    """Write boxes.txt and overlay.mp4, also when stopped part-way. Returns the number of frames."""
    frames = prefetch(footage)
    first = next(frames)
    tracker.initialize(first, {"init_bbox": box})
    shown = [slice(3 * modality, 3 * modality + 3) for modality, stream in enumerate(footage.streams) if stream]
    width, number = min(first.shape[1], _PANEL_WIDTH), 0
    with contextlib.ExitStack() as stack:
        stack.enter_context(one_writer(folder))
        _clear(folder, overwrite)
        write = stack.enter_context(video_writer(folder / "overlay.mp4", footage.rate))
        rows, shifts = stack.enter_context(_growing_file(folder / "boxes.txt")), array("f")
        stack.callback(_write_shifts, shifts, folder)
        for number, frame in enumerate(progress(itertools.chain([first], frames), "tracking", footage.length), 1):
            result = tracker.track(frame) if number > 1 else {"target_bbox": box, "confidence": 1, "lost": False}
            found, confidence = np.array(result["target_bbox"]), result["confidence"]
            rows.write("\t".join([*(f"{value:.2f}" for value in found), f"{confidence:.3f}"]) + "\n")
            if "shift" in (signals := signals_of(tracker)):
                shifts.append(signals["shift"])
            boxes = [(found, _LOST_COLOR if result["lost"] else COLORS[0])]
            caption = f"#{number}  {confidence:.2f}" + ("  lost" if result["lost"] else "")
            write(np.hstack([panel(frame[..., channels], boxes, caption, width) for channels in shown]))
    return number


def _clear(folder: Path, overwrite: bool) -> None:
    earlier = next(folder.glob("boxes*.txt"), None)
    if earlier and not overwrite:
        raise PuraError(f"{earlier}: holds an earlier run; choose another --results_dir, or add --overwrite")
    for stale in (*folder.glob(".overlay.*.part.mp4"), folder / "shift.txt", folder / "shift.png"):
        stale.unlink(missing_ok=True)


def _write_shifts(shifts: Sequence[float], folder: Path) -> None:
    if shifts:
        write_text(folder / "shift.txt", "".join(f"{value:.3f}\n" for value in shifts))
        with atomic(folder / "shift.png") as scratch:
            shift_plot({"search region": shifts}, "How far the input has shifted").savefig(scratch)


@contextlib.contextmanager
def _growing_file(path: Path) -> Iterator[TextIO]:
    """Rows go to disk one by one under another name, so even a killed process leaves them behind."""
    growing = path.with_suffix(".partial.txt")
    try:
        with growing.open("w", buffering=1) as file:
            yield file
    except OSError as error:
        raise cannot_write(growing, error) from None
    except BaseException:
        growing.replace(path)
        raise
    growing.replace(path)
