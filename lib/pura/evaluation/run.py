"""One run: a tracker on a data set under one condition."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pura.datasets.corruption import CLEAN, Corruption
from pura.datasets.registry import BENCHMARKS
from pura.datasets.sequence import Sequence
from pura.media.tables import read_boxes
from pura.media.tree import children
from pura.plugins import users_code
from pura.records import Record
from pura.tracker.spec import TrackerSpec

_JITTER = 0.03  # of the box's width and height, either way


@dataclass(frozen=True)
class Run:
    """All that decides a tracker's results on the sequences of a data set."""

    tracker: TrackerSpec
    dataset: str
    corruption: Corruption = CLEAN
    seed: int = 0
    jitter: int = 0  # which draw moves the first box; 0 leaves it
    max_frames: int | None = None
    stream: tuple[str, ...] = ()  # of a continual run: the sequences through which the adaptation goes on

    @property
    def continual(self) -> bool:
        return bool(self.stream)

    @cached_property
    def can_batch(self) -> bool:
        return self.tracker.can_batch and not self.continual

    @cached_property
    def record(self) -> Record:
        settings = {
            "dataset": self.dataset,
            "corruption": self.corruption.label,
            "seed": self.seed,
            "image_loader": self.tracker.image_loader,
        }
        if self.jitter:
            settings["jitter"] = self.jitter
        if self.max_frames:
            settings["max_frames"] = self.max_frames
        if self.continual:
            settings["continual"] = hashlib.sha256(repr(sorted(self.stream)).encode()).hexdigest()[:16]
        return Record(settings, code=users_code(benchmark=type(BENCHMARKS.named(self.dataset)))) | self.tracker.record()

    def first_box(self, sequence: Sequence) -> np.ndarray:
        """The x, y, w, h with which the tracker starts."""
        box = sequence.labels.boxes[0, 0]
        if self.tracker.starts_from_init_file and (init_file := children(sequence.folder).get("init.txt")):
            box = read_boxes(init_file)[0]
        if not self.jitter:
            return box
        key = f"{self.jitter}/{sequence.name}".encode(errors="surrogateescape")
        uniform = np.frombuffer(hashlib.sha256(key).digest(), "<u4")[:4] / 2**31 - 1
        size = np.maximum(box[2:] * (1 + _JITTER * uniform[2:]), np.minimum(box[2:], 1))
        center = box[:2] + box[2:] * (0.5 + _JITTER * uniform[:2])
        return np.concatenate([center - size / 2, size])
