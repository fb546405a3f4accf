"""Tracking users' own recordings."""

import contextlib
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

import numpy as np

from pura.data.prefetch import prefetch
from pura.data.video import video_writer
from pura.errors import PuraError
from pura.footage.pairing import Footage
from pura.progress import progress
from pura.report.drawing import COLORS, panel
from pura.tracker.loop import AnyTracker

_PANEL_WIDTH = 960
_LOST_COLOR = (170, 170, 170)


def track_footage(tracker: AnyTracker, footage: Footage, box: list[float], folder: Path) -> int:
    """Write boxes.txt and overlay.mp4, also when stopped part-way. Returns the number of frames."""
    frames = prefetch(footage)
    first = next(frames)
    tracker.initialize(first, {"init_bbox": box})
    shown = [slice(3 * modality, 3 * modality + 3) for modality, stream in enumerate(footage.streams) if stream]
    width, number = min(first.shape[1], _PANEL_WIDTH), 0
    with video_writer(folder / "overlay.mp4", footage.rate) as write, _growing_file(folder / "boxes.txt") as rows:
        for number, frame in enumerate(progress(itertools.chain([first], frames), "tracking", footage.length), 1):
            result = tracker.track(frame) if number > 1 else {"target_bbox": box, "confidence": 1, "lost": False}
            found, confidence = np.array(result["target_bbox"]), result["confidence"]
            rows.write("\t".join([*(f"{value:.2f}" for value in found), f"{confidence:.3f}"]) + "\n")
            boxes = [(found, _LOST_COLOR if result["lost"] else COLORS[0])]
            caption = f"#{number}  {confidence:.2f}" + ("  lost" if result["lost"] else "")
            write(np.hstack([panel(frame[..., channels], boxes, caption, width) for channels in shown]))
    return number


@contextlib.contextmanager
def _growing_file(path: Path) -> Iterator[TextIO]:
    """Rows go to disk one by one under another name, so even a killed process leaves them behind."""
    growing = path.with_suffix(".partial.txt")
    try:
        with growing.open("w", buffering=1) as file:
            yield file
    except OSError as error:
        raise PuraError(
            f"{growing}: cannot write ({error.strerror}); free some space or choose another folder"
        ) from None
    except BaseException:
        growing.replace(path)
        raise
    growing.replace(path)
