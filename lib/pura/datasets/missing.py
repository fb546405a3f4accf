"""Missing modalities: the frames in which one of a sequence's two streams is black. The first frame has both."""

import functools
import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pura.errors import PuraError, unknown
from pura.media.tables import read_rows

PATTERNS = ("long", "switch", "random")
_USUAL_RATIO, _SWITCHED_STRETCHES = 0.3, 4
_MODALITIES = {"visible": 0, "rgb": 0, "color": 0, "thermal": 1, "infrared": 1, "ir": 1, "tir": 1}
Stretch = tuple[str, int, int, int]  # the sequence, its first and last frame from 1, and the modality


@dataclass(frozen=True)
class Missing:
    """A pattern of frames in which one stream is black."""

    pattern: str
    ratio: float = _USUAL_RATIO  # of the frames
    listed: tuple[Stretch, ...] = ()

    @classmethod
    def parse(cls, text: str) -> "Missing":
        """Reads PATTERN[:RATIO], or a file of stretches."""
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
        """Raises `PuraError` if the list names a sequence that is not among `names`."""
        strangers = {stretch[0] for stretch in self.listed} - {name.lower() for name in names}
        if strangers:
            raise PuraError(f"--missing: {unknown('sequence', min(strangers), names)}")

    def streams(self, sequence: str, length: int, first: int, seed: int) -> np.ndarray:
        """For each frame, the modality that it lacks, or −1. Tracking starts at the frame `first`."""
        lacking = np.full(length, -1)
        room = length - first - 1
        count = round(self.ratio * room)
        key = hashlib.sha256(f"{seed}/{sequence}".encode(errors="surrogateescape")).digest()
        draws = np.random.RandomState(int.from_bytes(key[:4], "little"))
        if self.pattern == "random":
            lacking[first + 1 + draws.permutation(room)[:count]] = draws.randint(2, size=count)
        elif self.pattern in PATTERNS:
            start = first + 1 + draws.randint(room - count + 1)
            stretches = _SWITCHED_STRETCHES if self.pattern == "switch" else 1
            stretch_of_frame = np.arange(count) * stretches // max(count, 1)
            lacking[start : start + count] = (draws.randint(2) + stretch_of_frame) % 2
        for name, start, last, modality in self.listed:
            if name == sequence.lower():
                lacking[max(start - 1, first + 1) : last] = modality
        return lacking


def _read_stretches(path: Path) -> tuple[Stretch, ...]:
    """Rows of a sequence, a frame or a first and a last one, and a modality. A title and a header are passed over."""
    stretches: list[Stretch] = []
    for number, written in read_rows(path):
        cells = [cell.lower() for cell in written if cell]
        frames = [int(cell.partition(".")[0]) for cell in cells[1:-1] if re.fullmatch(r"\d{1,9}(\.0*)?", cell)]
        has_frames = len(cells) in (3, 4) and len(frames) == len(cells) - 2
        lacks_first_frame = bool(written[0]) and written[1:2] == [""]
        if has_frames and not lacks_first_frame and cells[-1] in _MODALITIES:
            if not 0 < frames[0] <= frames[-1]:
                raise PuraError(f"{path}, line {number}: frames count from 1, and the first comes before the last")
            stretches.append((cells[0], frames[0], frames[-1], _MODALITIES[cells[-1]]))
        elif not cells[0].startswith("#") and (stretches or not _is_heading(cells)):
            raise PuraError(f"{path}, line {number}: write sequence, first frame, last frame, and visible or thermal")
    if not stretches:
        raise PuraError(f"{path}: no rows; write sequence, first frame, last frame, and visible or thermal")
    return tuple(stretches)


def _is_heading(cells: list[str]) -> bool:
    """Whether a row before the first stretch is a title or a header: it has no frame's number, and no modality last."""
    words = re.findall(r"[^\W_]+", " ".join(cells))
    numbers = [word for word in words[1:] if word[0].isdigit() and not re.fullmatch(r"20\d\d", word)]
    is_dated = bool(re.search(r"\d{4}-\d\d-\d\d", " ".join(cells)))
    return cells[-1] not in _MODALITIES and (is_dated or not numbers)
