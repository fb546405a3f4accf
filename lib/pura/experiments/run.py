"""One run: a tracker on a data set, and the folder that holds its results and the record of what made them."""

import hashlib
import json
import logging
import random
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pura.data.corruption import CLEAN, Corruption
from pura.data.sequence import Sequence
from pura.data.tables import read_boxes
from pura.data.tree import children
from pura.devices import provenance
from pura.errors import PuraError
from pura.experiments.tracker_specs import OwnTracker, TrackerSpec
from pura.files import read_record, write_json
from pura.records import first_difference
from pura.scoring.result_files import confidence_file, write_rows
from pura.tracker.loop import AnyTracker, signals_of

log = logging.getLogger(__name__)
FORMAT = 1
_JITTER = 0.03  # of the box's width and height, either way


@dataclass(frozen=True)
class Run:
    tracker: TrackerSpec
    dataset: str
    corruption: Corruption = CLEAN
    seed: int = 0
    jitter: int = 0  # which draw moves the first box; 0 leaves it
    max_frames: int | None = None

    @property
    def image_loader(self) -> str:
        return self.tracker.params.config.data.image_loader if isinstance(self.tracker, OwnTracker) else "opencv"

    @cached_property
    def settings(self) -> dict[str, Any]:
        settings = {"dataset": self.dataset, "corruption": self.corruption.label, "seed": self.seed}
        settings |= {key: value for key, value in (("jitter", self.jitter), ("max_frames", self.max_frames)) if value}
        return json.loads(json.dumps(settings | {"image_loader": self.image_loader} | self.tracker.settings()))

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

    def default_folder(self, runid: int | None = None) -> Path:
        """OSTrack's scheme. Where that folder holds a run with other settings, a sibling named after ours."""
        name = self.tracker.label + (f"_{self.corruption.label}" if not self.corruption.is_clean else "")
        ending = (f"_seed{self.seed}" if self.seed else "") + (f"_jitter{self.jitter}" if self.jitter else "")
        ending += "" if runid is None else f"_{runid:03d}"
        root = Path("output/test/tracking_results")
        usual = root / f"{name}{ending}" / self.dataset
        if RunFolder(usual, self).difference() is None:
            return usual
        digest = hashlib.sha256(
            json.dumps(self.settings | {"seed": 0} | ({"jitter": 1} if self.jitter else {}), sort_keys=True).encode()
        ).hexdigest()[:6]
        return root / f"{name}_{digest}{ending}" / self.dataset


@dataclass(frozen=True)
class RunFolder:
    path: Path
    run: Run

    def difference(self) -> str | None:
        """How the results here differ in their settings from this run's."""
        if not (self._record.exists() and self._tracked_names()):
            return None
        return first_difference(read_record(self._record, FORMAT).get("settings", {}), self.run.settings)

    def check_is_free(self, names: list[str]) -> None:
        difference = self.difference()
        foreign = not self._record.exists() and any(self._files(name)[0].exists() for name in names)
        if difference or foreign:
            earlier = f"made with other settings ({difference})" if difference else "of unknown origin"
            raise PuraError(f"{self.path}: holds results {earlier}; choose another --results_dir, or add --overwrite")

    def claim(self, names: list[str], overwrite: bool, device: str) -> None:
        """Make the folder this run's, once it is free or may be overwritten."""
        if overwrite:
            for name in {*names, *(self._tracked_names() if self.difference() else ())}:
                for path in self._files(name):
                    path.unlink(missing_ok=True)
        write_json(
            self._record, {"format": FORMAT, "settings": self.run.settings, "made_with": self._made_with(device)}
        )

    def holds_only(self, name: str) -> bool:
        return self._tracked_names() == [name]

    def is_finished(self, sequence: Sequence) -> bool:
        if not all(path.exists() for path in self._files(sequence.name)[:3]):
            return False
        try:
            boxes, tracked = read_boxes(self._files(sequence.name)[0]), self.details(sequence.name).get("data")
        except PuraError:
            return False
        if tracked and tracked != sequence.fingerprint():
            log.warning("%s: its frames have changed since %s was written; tracking it again", sequence.name, self.path)
            return False
        return boxes.shape == (len(sequence), 4) and np.allclose(boxes[0], sequence.labels.boxes[0, 0], atol=0.01)

    def details(self, name: str) -> dict[str, Any]:
        """A finished sequence's `frames` tracked, the `seconds` they took, its `updates`, and any `shift`."""
        return read_record(self._files(name)[2], FORMAT)

    def track(self, tracker: AnyTracker, sequence: Sequence, frames: Iterable[np.ndarray]) -> None:
        """`frames` begin at the first labelled one."""
        # Seeded for each sequence, so that neither the order nor the worker matters.
        for seed in (random.seed, np.random.seed, torch.manual_seed):
            seed(self.run.seed)
        start, count = int(sequence.labels.frames[0]), len(sequence)
        boxes, seconds = np.tile(sequence.labels.boxes[0, 0], (count, 1)), np.zeros((count, 1))
        confidences, signals = np.ones((count, 1)), defaultdict(list)
        for index, frame in zip(range(start, count), frames, strict=True):
            began = time.perf_counter()
            if index == start:
                tracker.initialize(frame, {"init_bbox": self.run.first_box(sequence).tolist()})
            else:
                answer = tracker.track(frame)
                boxes[index], confidences[index] = answer["target_bbox"], answer.get("confidence", 1)
            seconds[index] = time.perf_counter() - began
            for name, value in signals_of(tracker).items():
                signals[name].append(round(value, 3))
        result, times, details, confidence = self._files(sequence.name)
        summary = {"frames": count - start - 1, "seconds": seconds[start + 1 :].sum(), "data": sequence.fingerprint()}
        write_json(details, {"format": FORMAT, **summary, "updates": int(getattr(tracker, "updates", 0)), **signals})
        write_rows(confidence, confidences, decimals=3)
        write_rows(times, seconds, decimals=6)
        write_rows(result, boxes)

    def _made_with(self, device: str) -> list[dict[str, Any]]:
        """One entry for each environment that has added results."""
        earlier = (
            read_record(self._record, FORMAT).get("made_with", [])
            if self._record.exists() and self._tracked_names()
            else []
        )
        now = provenance(device, self.run.settings.get("test", {}).get("precision", "float32"))
        return earlier if now in earlier else [*earlier, now]

    @property
    def _record(self) -> Path:
        return self.path / "run.json"

    def _files(self, name: str) -> tuple[Path, ...]:
        results = f"{name}.txt", f"{name}_time.txt", f"details/{name}.json"
        return *(self.path / file for file in results), confidence_file(self.path, name)

    def _tracked_names(self) -> list[str]:
        timed = {path.name.removesuffix("_time.txt") for path in self.path.glob("*_time.txt")}
        return sorted(timed | {path.stem for path in self.path.glob("details/*.json")})
