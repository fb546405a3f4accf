"""Reviewed tracks as labelled sequences, which `--dataset_name custom` and training read."""

import re
import shutil
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from pura.media.images import write_image
from pura.scoring.result_files import write_rows

Pictures = dict[str, np.ndarray]  # a frame's images, by the name of their stream's folder


def export_sequences(
    folder: Path, stem: str, labels: dict[int, np.ndarray], frames: Iterable[tuple[int, Pictures]]
) -> None:
    """Writes each target as the sequence `<stem>_<id>`, and removes those of targets that are gone.

    Args:
        labels: Each target's x, y, w, h by frame, all zero where it is absent. It begins where it first shows.
        frames: Each frame's number and images.
    """
    firsts = {target: int(rows.any(1).argmax()) for target, rows in labels.items()}
    scratch = folder.with_name(f".{folder.name}.part")
    shutil.rmtree(scratch, ignore_errors=True)
    try:
        for number, pictures in frames:
            for stream, image in pictures.items():
                paths = [
                    scratch / f"{stem}_{target}" / stream / f"{number - first + 1:06d}.jpg"
                    for target, first in firsts.items()
                    if first <= number
                ]
                _write_copies(paths, image)
        for target, rows in labels.items():
            write_rows(scratch / f"{stem}_{target}" / "groundtruth.txt", rows[firsts[target] :], separator=",")
        folder.mkdir(exist_ok=True)
        for earlier in list(folder.iterdir()):
            if re.fullmatch(rf"{re.escape(stem)}_-?\d+", earlier.name):
                earlier.replace(scratch / f".earlier {earlier.name}")
        for target in labels:
            (scratch / f"{stem}_{target}").replace(folder / f"{stem}_{target}")
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _write_copies(paths: list[Path], image: np.ndarray) -> None:
    if not paths:
        return
    write_image(paths[0], image)
    for path in paths[1:]:
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(paths[0], path)
