"""A reviewed track as a labelled sequence, which `--dataset_name custom` and training read."""

import contextlib
import itertools
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from pura.data.images import channels_of, write_image
from pura.scoring.result_files import write_rows
from pura.tracker.target import Result

_STREAMS = ("visible", slice(0, 3)), ("infrared", slice(3, 6))


@contextlib.contextmanager
def sequence_writer(folder: Path, has: Sequence[bool]) -> Iterator[Callable[[np.ndarray, Result], None]]:
    """Yield a function that appends a frame. The folder replaces an earlier export only once it is whole."""
    scratch, earlier, boxes = folder.with_name(f".{folder.name}.part"), folder.with_name(f".{folder.name}.old"), []

    def write(frame: np.ndarray, result: Result) -> None:
        boxes.append([0.0] * 4 if result.lost else result.box)
        for name, channels in itertools.compress(_STREAMS, has):
            write_image(scratch / name / f"{len(boxes):06d}.jpg", channels_of(frame, channels))

    shutil.rmtree(scratch, ignore_errors=True)
    try:
        yield write
        write_rows(scratch / "groundtruth.txt", np.array(boxes), separator=",")
        if folder.exists():
            folder.replace(earlier)
        scratch.replace(folder)
    finally:
        for path in (scratch, earlier):
            shutil.rmtree(path, ignore_errors=True)
