"""The folder that holds a run's results, and the record of what made them."""

import hashlib
import json
import logging
import math
from collections.abc import Sequence as Many
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pura.data.sequence import Sequence
from pura.data.tables import read_boxes
from pura.devices import provenance
from pura.errors import PuraError
from pura.experiments.earlier_runs import as_begun, difference_in
from pura.experiments.run import Run
from pura.files import read_record, write_json
from pura.scoring.result_files import confidence_file, write_rows
from pura.tracker.target import Result

log = logging.getLogger(__name__)
FORMAT = 1
_DETAILS = ("format", "frames", "seconds", "data", "updates")


class Course:
    """A sequence's results as they come, with a row for each frame."""

    def __init__(self, sequence: Sequence) -> None:
        self.start = self.next = int(sequence.labels.frames[0])
        self.boxes = np.tile(sequence.labels.boxes[0, 0], (len(sequence), 1))
        self.confidences, self.seconds = np.ones((len(sequence), 1)), np.zeros((len(sequence), 1))
        self.signals: dict[str, np.ndarray] = {}

    def add(self, result: Result) -> None:
        if self.next > self.start:
            self.boxes[self.next], self.confidences[self.next] = result.box, result.confidence
        self.seconds[self.next] = result.seconds
        for name, value in result.signals.items():
            if name not in self.signals:
                self.signals[name] = np.full(len(self.boxes) - self.start, np.nan)
            self.signals[name][self.next - self.start] = value
        self.next += 1


@dataclass(frozen=True)
class RunFolder:
    path: Path
    run: Run

    @classmethod
    def default(cls, run: Run, runid: int | None = None) -> "RunFolder":
        """OSTrack's scheme. Where that folder holds a run with other settings, a sibling named after ours."""
        name = run.tracker.label + (f"_{run.corruption.label}" if not run.corruption.is_clean else "")
        name += "_continual" * run.continual
        ending = (f"_seed{run.seed}" if run.seed else "") + (f"_jitter{run.jitter}" if run.jitter else "")
        ending += "" if runid is None else f"_{runid:03d}"
        root = Path("output/test/tracking_results")
        usual = cls(root / f"{name}{ending}" / run.dataset, run)
        if usual.as_begun().difference() is None:
            return usual
        alike = run.settings | {"seed": 0} | ({"jitter": 1} if run.jitter else {})
        digest = hashlib.sha256(json.dumps(alike, sort_keys=True).encode()).hexdigest()[:6]
        return cls(root / f"{name}_{digest}{ending}" / run.dataset, run)

    def as_begun(self) -> "RunFolder":
        """With the run that goes on as an earlier release began it, where this one would differ."""
        earlier = self._earlier()
        return (
            replace(self, run=as_begun(self.run, earlier["settings"])) if earlier and "batch" not in earlier else self
        )

    def difference(self) -> str | None:
        """How the results here differ in their settings from this run's."""
        earlier = self._earlier()
        return difference_in(earlier["settings"], self.run.settings) if earlier else None

    def check_is_free(self, sequences: Many[Sequence]) -> None:
        difference, fix = self.difference(), "choose another --results_dir, or add --overwrite"
        if difference or not self._record.exists() and any(self._files(one.name)[0].exists() for one in sequences):
            earlier = f"made with other settings ({difference})" if difference else "of unknown origin"
            raise PuraError(f"{self.path}: holds results {earlier}; {fix}")
        begun = self._earlier().get("settings", self.run.settings)
        if begun.get("cautious_loop") != self.run.settings.get("cautious_loop"):
            if missing := [one.name for one in sequences if not self.is_finished(one)]:
                raise PuraError(
                    f"{self.path}: the first release began this run, and its tracking loop gave other boxes, so "
                    f"{len(missing)} more sequences cannot be added; to track them all again, {fix}"
                )
            log.warning("%s: these are the results of the first release's tracking loop", self.path)

    def claim(self, sequences: Many[Sequence], overwrite: bool, device: str, batch: int) -> None:
        """Make the folder this run's, once it is free or may be overwritten."""
        if overwrite:
            earlier = self._earlier()
            is_other = earlier and (self.difference() or "batch" not in earlier or self.run.continual)
            for name in {*(one.name for one in sequences), *(self._tracked_names() if is_other else ())}:
                for path in self._files(name):
                    path.unlink(missing_ok=True)
            self.stream_state.unlink(missing_ok=True)
        record = self._earlier() or {"format": FORMAT, "settings": self.run.settings, "batch": batch}
        now, earlier = provenance(device, self.run.precision(device)), record.get("made_with", [])
        write_json(self._record, record | {"made_with": earlier if now in earlier else [*earlier, now]})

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
        """A finished sequence's `frames` tracked, the `seconds` they took, its `updates`, and its signals."""
        return read_record(self._files(name)[2], FORMAT)

    def signals(self, name: str) -> dict[str, np.ndarray]:
        """From the first labelled frame on."""
        return {key: np.array(row, float) for key, row in self.details(name).items() if isinstance(row, list)}

    def write(self, sequence: Sequence, course: Course, updates: int) -> None:
        result, times, details, confidence = self._files(sequence.name)
        frames, seconds = len(sequence) - course.start - 1, course.seconds[course.start + 1 :].sum()
        summary = dict(zip(_DETAILS, (FORMAT, frames, seconds, sequence.fingerprint(), updates), strict=True))
        for name, row in course.signals.items():
            values = [float(f"{value:.5g}") if math.isfinite(value) else None for value in row.tolist()]
            summary[f"signal_{name}" if name in _DETAILS else name] = values
        write_json(details, summary)
        write_rows(confidence, course.confidences, decimals=3)
        write_rows(times, course.seconds, decimals=6)
        write_rows(result, course.boxes)

    @property
    def stream_state(self) -> Path:
        """Where a continual run keeps its adapter's state."""
        return self.path / "continual.pt"

    @property
    def _record(self) -> Path:
        return self.path / "run.json"

    def _earlier(self) -> dict[str, Any]:
        """The record, if there are results that it describes."""
        return (
            {"format": FORMAT, "settings": {}} | read_record(self._record, FORMAT)
            if self._record.exists() and self._tracked_names()
            else {}
        )

    def _files(self, name: str) -> tuple[Path, ...]:
        results = f"{name}.txt", f"{name}_time.txt", f"details/{name}.json"
        return *(self.path / file for file in results), confidence_file(self.path, name)

    def _tracked_names(self) -> list[str]:
        timed = {path.name.removesuffix("_time.txt") for path in self.path.glob("*_time.txt")}
        return sorted(timed | {path.stem for path in self.path.glob("details/*.json")})
