"""Reviewed tracks as labelled sequences, which `--dataset_name custom` and training read."""

import re
import shutil
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from pura.errors import PuraError
from pura.files import read_record, write_json
from pura.media.images import write_image
from pura.scoring.result_files import write_rows

FORMAT = 1
_RECORD = ".exported.json"  # in each sequence. It has the name that it was written under, which a copy lacks
_LABELS = "groundtruth.txt"
_OWN_FILE = re.compile(rf"{_LABELS}|(visible|infrared)/\d{{6,}}\.jpg")
Pictures = dict[str, np.ndarray]  # a frame's images, by the name of their stream's folder


def export_sequences(
    folder: Path, stem: str, labels: dict[int, np.ndarray], frames: Iterable[tuple[int, Pictures]]
) -> None:
    """Writes each target as the sequence `<stem>_<id>`, and replaces only what an earlier export wrote.

    Args:
        labels: Each target's x, y, w, h by frame, all zero where it is absent. It begins where it first shows.
        frames: Each frame's number and images.
    """
    earlier = [sequence for sequence in folder.glob("*") if _is_exported(sequence)]
    names = [f"{stem}_{target}" for target in labels]
    for name in names:
        if (folder / name).exists() and folder / name not in earlier:
            raise PuraError(
                f"{folder / name}: nothing shows that an export wrote it, and it would be replaced; move it away"
            )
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
            write_rows(scratch / f"{stem}_{target}" / _LABELS, rows[firsts[target] :], separator=",")
        for sequence in earlier:
            _remove_own_files(sequence)
        for name in names:
            write_json(folder / name / _RECORD, {"format": FORMAT, "name": name})
            _move_into(scratch / name, folder / name)
        for sequence in earlier:
            if [path.name for path in sequence.iterdir()] == [_RECORD]:
                shutil.rmtree(sequence)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _is_exported(sequence: Path) -> bool:
    record = sequence / _RECORD
    return record.is_file() and read_record(record, FORMAT).get("name") == sequence.name


def _remove_own_files(sequence: Path) -> None:
    """Removes an exported sequence, except what the user has added. Its labels go first, so half of it is none."""
    (sequence / _LABELS).unlink(missing_ok=True)
    for path in sorted(sequence.rglob("*"), reverse=True):
        if _OWN_FILE.fullmatch(path.relative_to(sequence).as_posix()):
            path.unlink()
    for emptied in (sequence / "visible", sequence / "infrared"):
        if emptied.is_dir() and not any(emptied.iterdir()):
            emptied.rmdir()


def _move_into(written: Path, sequence: Path) -> None:
    for path in [*written.glob("*/*.jpg"), written / _LABELS]:
        destination = sequence / path.relative_to(written)
        destination.parent.mkdir(parents=True, exist_ok=True)
        path.replace(destination)


def _write_copies(paths: list[Path], image: np.ndarray) -> None:
    if not paths:
        return
    write_image(paths[0], image)
    for path in paths[1:]:
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(paths[0], path)
