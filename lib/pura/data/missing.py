"""Missing modalities: the frames in which one of a sequence's two streams is black. The first frame has both."""

import csv
import functools
import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pura.data.tables import MAX_TABLE_BYTES
from pura.errors import PuraError, unknown
from pura.files import read_text

PATTERNS = ("long", "switch", "random")
_USUAL_RATIO, _SWITCHED_STRETCHES = 0.3, 4
_MODALITIES = {"visible": 0, "rgb": 0, "color": 0, "thermal": 1, "infrared": 1, "ir": 1, "tir": 1}
Stretch = tuple[str, int, int, int]  # the sequence, its first and last frame from 1, and the modality


@dataclass(frozen=True)
class Missing:
    pattern: str
    ratio: float = _USUAL_RATIO  # of the frames
    listed: tuple[Stretch, ...] = ()

    @classmethod
    def parse(cls, text: str) -> "Missing":
        """From PATTERN[:RATIO], or a file."""
        name, colon, ratio = text.strip().lower().partition(":")
        if name not in PATTERNS:
            if Path(text).is_file():
                return cls("file", 0, _read_stretches(Path(text)))
            if Path(text).suffix and not colon:
                raise PuraError(f"{text}: no such file; give one, or {', '.join(PATTERNS)}")
            raise unknown("pattern of missing frames", name, PATTERNS)
        if colon and not (re.fullmatch(r"\d*\.?\d+", ratio) and 0 < float(ratio) <= 1):
            raise PuraError(f"--missing {text}: write the ratio as a fraction of the frames, as in {name}:0.6")
        return cls(name, float(ratio or _USUAL_RATIO))

    @functools.cached_property
    def label(self) -> str:
        listing = hashlib.sha256(repr(sorted(self.listed)).encode()).hexdigest()[:8]
        return f"missing_{listing}" if self.listed else f"missing_{self.pattern}{self.ratio:g}"

    def check(self, names: list[str]) -> None:
        for name in sorted({stretch[0] for stretch in self.listed} - {name.lower() for name in names}):
            raise PuraError(f"--missing: {unknown('sequence', name, names)}")

    def streams(self, sequence: str, length: int, first: int, seed: int) -> np.ndarray:
        """For each frame, the modality that it lacks, or −1. Tracking starts at the frame `first`."""
        lacking, room = np.full(length, -1), length - first - 1
        key = hashlib.sha256(f"{seed}/{sequence}".encode(errors="surrogateescape")).digest()
        draws, count = np.random.RandomState(int.from_bytes(key[:4], "little")), round(self.ratio * room)
        if self.pattern == "random":
            lacking[first + 1 + draws.permutation(room)[:count]] = draws.randint(2, size=count)
        elif self.pattern in PATTERNS:
            start, parts = first + 1 + draws.randint(room - count + 1), _SWITCHED_STRETCHES * (self.pattern == "switch")
            lacking[start : start + count] = (draws.randint(2) + np.arange(count) * parts // max(count, 1)) % 2
        for name, start, last, modality in self.listed:
            if name == sequence.lower():
                lacking[max(start - 1, first + 1) : last] = modality
        return lacking


def _read_stretches(path: Path) -> tuple[Stretch, ...]:
    """Rows of a sequence, a frame or a first and a last one, and a modality. A title and a header are passed over."""
    stretches: list[Stretch] = []
    for number, line in enumerate(read_text(path, MAX_TABLE_BYTES).lower().splitlines(), 1):
        separator = next((mark for mark in "\t;,|" if mark in line), " ")
        cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator), []) if cell.strip()]
        frames = [int(cell.partition(".")[0]) for cell in cells[1:-1] if re.fullmatch(r"\d{1,9}(\.0*)?", cell)]
        if len(cells) in (3, 4) and len(frames) == len(cells) - 2 and cells[-1] in _MODALITIES:
            if not 0 < frames[0] <= frames[-1]:
                raise PuraError(f"{path}, line {number}: frames count from 1, and the first comes before the last")
            stretches.append((cells[0], frames[0], frames[-1], _MODALITIES[cells[-1]]))
        elif cells and not line.startswith("#") and (stretches or frames or cells[-1] in _MODALITIES):
            raise PuraError(f"{path}, line {number}: write sequence, first frame, last frame, and visible or thermal")
    if not stretches:
        raise PuraError(f"{path}: no rows; write sequence, first frame, last frame, and visible or thermal")
    return tuple(stretches)
