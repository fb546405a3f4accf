"""One run: a tracker on a data set, and the folder that holds its results and the record of what made them."""

import hashlib
import json
import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pura.data.corruption import CLEAN, Corruption
from pura.data.images import image_loader
from pura.data.prefetch import prefetch
from pura.data.sequence import Sequence
from pura.data.tables import read_boxes
from pura.errors import PuraError
from pura.experiments.tracker_specs import AnyTracker, TrackerSpec
from pura.files import read_record, write_json
from pura.records import first_difference
from pura.scoring.result_files import write_rows

FORMAT = 1


@dataclass(frozen=True)
class Run:
    tracker: TrackerSpec
    dataset: str
    corruption: Corruption = CLEAN
    seed: int = 0
    image_loader: str = "opencv"

    @cached_property
    def settings(self) -> dict[str, Any]:
        settings = {"dataset": self.dataset, "corruption": self.corruption.label, "seed": self.seed}
        return json.loads(json.dumps(settings | {"image_loader": self.image_loader} | self.tracker.settings()))

    def default_folder(self, runid: int | None = None) -> Path:
        """OSTrack's scheme. Where that folder holds a run with other settings, a sibling named after ours."""
        name = self.tracker.label + (f"_{self.corruption.label}" if self.corruption.severity else "")
        ending = (f"_seed{self.seed}" if self.seed else "") + ("" if runid is None else f"_{runid:03d}")
        root = Path("output/test/tracking_results")
        usual = root / f"{name}{ending}" / self.dataset
        if RunFolder(usual, self).difference() is None:
            return usual
        digest = hashlib.sha256(json.dumps(self.settings | {"seed": 0}, sort_keys=True).encode()).hexdigest()[:6]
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

    def claim(self, names: list[str], overwrite: bool = False) -> None:
        """Make sure that whatever results lie here are this run's."""
        difference = self.difference()
        foreign = not self._record.exists() and any(self._files(name)[0].exists() for name in names)
        if (difference or foreign) and not overwrite:
            earlier = f"made with other settings ({difference})" if difference else "of unknown origin"
            raise PuraError(f"{self.path}: holds results {earlier}; choose another --results_dir, or add --overwrite")
        if overwrite:
            for name in {*names, *(self._tracked_names() if difference else ())}:
                for path in self._files(name):
                    path.unlink(missing_ok=True)
        write_json(self._record, {"format": FORMAT, "settings": self.run.settings})

    def holds_only(self, name: str) -> bool:
        return self._tracked_names() == [name]

    def is_finished(self, sequence: Sequence) -> bool:
        if not all(path.exists() for path in self._files(sequence.name)):
            return False
        try:
            boxes = read_boxes(self._files(sequence.name)[0])
        except PuraError:
            return False
        return boxes.shape == (len(sequence), 4) and np.allclose(boxes[0], sequence.labels.boxes[0, 0], atol=0.01)

    def details(self, name: str) -> dict[str, Any]:
        """A finished sequence's `frames` tracked, the `seconds` they took, and its `updates`."""
        return read_record(self._files(name)[2], FORMAT)

    def track(self, tracker: AnyTracker, sequence: Sequence, on_frame: Callable[[], object] = lambda: None) -> None:
        # Seeded for each sequence, so that neither the order nor the worker matters.
        for seed in (random.seed, np.random.seed, torch.manual_seed):
            seed(self.run.seed)
        start, first_box = int(sequence.labels.frames[0]), sequence.labels.boxes[0, 0]
        boxes, seconds = np.tile(first_box, (len(sequence), 1)), np.zeros((len(sequence), 1))
        load, indices = image_loader(self.run.image_loader), range(start, len(sequence))
        frames = prefetch(sequence.frame(index, load, self.run.corruption) for index in indices)
        for index, frame in zip(indices, frames, strict=True):
            began = time.perf_counter()
            if index == start:
                tracker.initialize(frame, {"init_bbox": first_box.tolist()})
            else:
                boxes[index] = tracker.track(frame)["target_bbox"]
            seconds[index] = time.perf_counter() - began
            on_frame()
        result, times, details = self._files(sequence.name)
        summary = {"frames": len(indices) - 1, "seconds": seconds[start + 1 :].sum()}
        write_json(details, {"format": FORMAT, **summary, "updates": int(getattr(tracker, "updates", 0))})
        write_rows(times, seconds, decimals=6)
        write_rows(result, boxes)

    @property
    def _record(self) -> Path:
        return self.path / "run.json"

    def _files(self, name: str) -> tuple[Path, Path, Path]:
        return self.path / f"{name}.txt", self.path / f"{name}_time.txt", self.path / "details" / f"{name}.json"

    def _tracked_names(self) -> list[str]:
        timed = {path.name.removesuffix("_time.txt") for path in self.path.glob("*_time.txt")}
        return sorted(timed | {path.stem for path in self.path.glob("details/*.json")})
