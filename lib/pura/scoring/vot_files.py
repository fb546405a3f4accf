"""The VOT toolkit's result files, as text or binary."""

import io
import struct
from pathlib import Path

import numpy as np

from pura.errors import PuraError
from pura.media.tables import MAX_TABLE_BYTES, corners_to_boxes, read_rows

_CODE, _RECTANGLE, _POLYGON, _MASK = range(4)


def is_vot_result(path: Path) -> bool:
    """Whether a result is binary, or begins with the toolkit's code for the first frame."""
    if path.suffix == ".bin":
        return True
    with path.open("rb") as file:
        return path.stem.endswith("_001") and file.readline(8).strip() == b"1"


def read_vot_result(path: Path) -> np.ndarray:
    """A row of x, y, w, h for each frame. A frame that has only a code, as the first does, is a row of zeros."""
    try:
        if path.suffix != ".bin":
            return np.array([_box([float(cell) for cell in row.cells]) for row in read_rows(path)])
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise ValueError
        stream = io.BytesIO(path.read_bytes())
        _, count = _take(stream, "hI")
        return np.array([_box(_region(stream)) for _ in range(count)]).reshape(-1, 4)
    except (struct.error, ValueError, IndexError):
        raise PuraError(f"{path}: cut short, or no result of the VOT toolkit; run that sequence again") from None


def _take(stream: io.BytesIO, layout: str) -> tuple[int, ...]:
    return struct.unpack(f"<{layout}", stream.read(struct.calcsize(f"<{layout}")))


def _region(stream: io.BytesIO) -> list[float]:
    """The numbers of the next region. A mask gives the box that holds it."""
    (kind,) = _take(stream, "B")
    if kind == _POLYGON:
        (corners,) = _take(stream, "H")
        return list(_take(stream, f"{2 * corners}f"))
    if kind == _MASK:
        *box, runs = _take(stream, "hhHHH")
        _take(stream, f"{runs}H")
        return list(box)
    if kind not in (_CODE, _RECTANGLE):
        raise ValueError
    return list(_take(stream, "I" if kind == _CODE else "4f"))


def _box(numbers: list[float]) -> np.ndarray:
    if len(numbers) == 1:
        return np.zeros(4)
    return np.array(numbers, float) if len(numbers) == 4 else corners_to_boxes(np.array([numbers], float))[0]
