"""One run: a tracker on a data set under one condition."""

import hashlib
import json
import sys
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from pura.data.corruption import CLEAN, Corruption
from pura.data.sequence import Sequence
from pura.data.tables import read_boxes
from pura.data.tree import children
from pura.datasets.registry import benchmark_named
from pura.deploy.bundle import Bundle
from pura.experiments.tracker_specs import ExportedTracker, OwnTracker, TrackerSpec
from pura.plugins import code_digest
from pura.tracker.preparation import uses_bfloat16_backbone

_JITTER = 0.03  # of the box's width and height, either way


@dataclass(frozen=True)
class Run:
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

    @property
    def image_loader(self) -> str:
        return self.tracker.params.config.data.image_loader if isinstance(self.tracker, OwnTracker) else "opencv"

    @cached_property
    def settings(self) -> dict[str, Any]:
        settings = {"dataset": self.dataset, "corruption": self.corruption.label, "seed": self.seed}
        settings |= {key: value for key, value in (("jitter", self.jitter), ("max_frames", self.max_frames)) if value}
        if self.continual:
            settings["continual"] = hashlib.sha256(repr(sorted(self.stream)).encode()).hexdigest()[:16]
        if not (home := type(benchmark_named(self.dataset)).__module__).startswith("pura."):
            settings["benchmark_code"] = code_digest(sys.modules[home])
        return json.loads(json.dumps(settings | {"image_loader": self.image_loader} | self.tracker.settings()))

    def precision(self, device: str) -> str:
        if isinstance(self.tracker, ExportedTracker) and Bundle(self.tracker.folder).settings().get("int8"):
            return "float32, backbone in int8"
        if not isinstance(self.tracker, OwnTracker):
            return "float32"
        test = self.tracker.params.config.test
        return "float32, backbone in bfloat16" if uses_bfloat16_backbone(test, torch.device(device)) else test.precision

    def first_box(self, sequence: Sequence) -> np.ndarray:
        box = sequence.labels.boxes[0, 0]
        from_init = isinstance(self.tracker, OwnTracker) and self.tracker.params.config.test.first_box == "init"
        if from_init and (own := children(sequence.folder).get("init.txt")):
            box = read_boxes(own)[0]
        if not self.jitter:
            return box
        key = f"{self.jitter}/{sequence.name}".encode(errors="surrogateescape")
        uniform = np.frombuffer(hashlib.sha256(key).digest(), "<u4")[:4] / 2**31 - 1
        size = np.maximum(box[2:] * (1 + _JITTER * uniform[2:]), np.minimum(box[2:], 1))
        return np.concatenate([box[:2] + box[2:] * (0.5 + _JITTER * uniform[:2]) - size / 2, size])
