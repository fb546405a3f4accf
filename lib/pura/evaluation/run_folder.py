"""The folder that holds a run's results, and the record of what made them."""

import logging
import math
from collections.abc import Sequence as Many
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pura import migrations
from pura.datasets.fingerprint import Fingerprint, crc_of
from pura.datasets.sequence import Sequence
from pura.devices import provenance
from pura.errors import PuraError
from pura.evaluation.frame_results import FrameResults
from pura.evaluation.run import Run
from pura.files import read_record, write_json
from pura.media.tables import read_boxes
from pura.records import Record
from pura.scoring import run_record
from pura.scoring.result_files import confidence_file, write_rows

log = logging.getLogger(__name__)
DETAILS_FORMAT = 1
_FIX = "choose another --results_dir, or add --overwrite"


class _Files(NamedTuple):
    """One sequence's files, in the order in which they are removed. `details` is written last."""

    details: Path
    boxes: Path
    confidences: Path
    times: Path


@dataclass(frozen=True)
class RunFolder:
    """A run, and the folder for its results."""

    path: Path
    run: Run

    @classmethod
    def default(cls, run: Run, save_dir: Path, variant: str = "", runid: int | None = None) -> "RunFolder":
        """The folder in OSTrack's scheme. If that holds another run, a sibling with a digest in its name.

        `variant` follows the tracker's name, as `_ep0003` does.
        """
        root = save_dir / "test" / "tracking_results"
        name = run.tracker.label + variant
        if not run.corruption.is_clean:
            name += f"_{run.corruption.label}"
        if run.continual:
            name += "_continual"
        if run.max_frames:
            name += f"_first{run.max_frames}"
        ending = f"_seed{run.seed}" if run.seed else ""
        if run.jitter:
            ending += f"_jitter{run.jitter}"
        if runid is not None:
            ending += f"_{runid:03d}"
        usual = cls(root / f"{name}{ending}" / run.dataset, run)
        if usual.difference() is None:
            return usual
        # Repeats of one run must get the same digest.
        digest = replace(run, seed=0, jitter=min(run.jitter, 1)).record.digest()[:6]
        return cls(root / f"{name}_{digest}{ending}" / run.dataset, run)

    @property
    def stream_state(self) -> Path:
        """Where a continual run keeps its adapter's state."""
        return self.path / "continual.pt"

    def difference(self, with_revisions: bool = True) -> str | None:
        """How this run differs from the one that made the results here, if there are any."""
        stored = self._stored_record()
        return self.run.record.difference_from(Record.from_json(stored), with_revisions) if stored else None

    def check_names(self, sequences: Many[Sequence]) -> None:
        """Raises `PuraError` if two sequences would write the same file, as `night` and `night_time` would."""
        names = dict.fromkeys([*self._tracked_names(), *(sequence.name for sequence in sequences)])
        for name in names:
            if f"{name}_time" in names:
                problem = f"the times of {name} and the boxes of {name}_time would share the file {name}_time.txt"
                raise PuraError(f"{self.path}: {problem}; rename one of the two sequences")

    def check_is_free(self, sequences: Many[Sequence]) -> None:
        """Raises `PuraError` unless this run may add its results to those here."""
        if difference := self.difference(with_revisions=False):
            raise PuraError(f"{self.path}: holds results made with other settings ({difference}); {_FIX}")
        has_record = (self.path / run_record.FILE).exists()
        if not has_record and any(self._files(sequence.name).boxes.exists() for sequence in sequences):
            raise PuraError(f"{self.path}: holds results of unknown origin; {_FIX}")
        if revised := self.difference():
            missing = [sequence for sequence in sequences if not self.is_finished(sequence)]
            if missing:
                problem = f"{revised}, so {len(missing)} more sequences cannot be added"
                raise PuraError(f"{self.path}: {problem}; to track them all again, {_FIX}")
            log.warning("%s: these results are kept as they are, though %s", self.path, revised)

    def claim(self, sequences: Many[Sequence], overwrite: bool, device: str, batch: int) -> None:
        """Makes the folder this run's, once it is free or may be overwritten."""
        if overwrite:
            names = {sequence.name for sequence in sequences}
            if self.difference() or self.run.continual:
                names.update(self._tracked_names())
            self.stream_state.unlink(missing_ok=True)
            for name in names:
                self.forget(name)
        stored = self._stored_record() or {"batch": batch}
        if not self.difference():
            stored |= self.run.record.as_json()
        made_with = stored.get("made_with", [])
        now = provenance(self.run.tracker.device_used(device), self.run.tracker.precision(device))
        if now not in made_with:
            made_with.append(now)
        write_json(self.path / run_record.FILE, stored | {"format": run_record.FORMAT, "made_with": made_with})

    def holds_only(self, name: str) -> bool:
        """Whether this sequence is the only one with files here."""
        return self._tracked_names() == [name]

    def is_finished(self, sequence: Sequence) -> bool:
        """Whether the sequence has a whole result, made from its present frames and first box."""
        files = self._files(sequence.name)
        if not (files.details.exists() and files.boxes.exists() and files.times.exists()):
            return False
        try:
            boxes = read_boxes(files.boxes)
            details = self.details(sequence.name)
        except PuraError:
            return False
        if not _has_same_frames(sequence, details):
            log.info("%s: its frames have changed since %s was written; tracking it again", sequence.name, self.path)
            return False
        if details.get("first_box", self._first_box(sequence)) != self._first_box(sequence):
            return False
        return boxes.shape == (len(sequence), 4) and np.allclose(boxes[0], sequence.labels.boxes[0, 0], atol=0.01)

    def details(self, name: str) -> dict[str, Any]:
        """A finished sequence's `frames` tracked, the `seconds` they took, its `updates`, and its signals."""
        return read_record(self._files(name).details, DETAILS_FORMAT)

    def signals(self, name: str) -> dict[str, np.ndarray]:
        """A finished sequence's signals, from the first labelled frame on."""
        return {key: np.array(row, float) for key, row in self.details(name).items() if isinstance(row, list)}

    def forget(self, name: str) -> None:
        """Removes a sequence's results."""
        for path in self._files(name):
            path.unlink(missing_ok=True)

    def write(self, sequence: Sequence, results: FrameResults, updates: int, fingerprint: Fingerprint) -> None:
        """Stores a sequence's results. `fingerprint` is that of its frames when tracking began."""
        details: dict[str, Any] = {
            "format": DETAILS_FORMAT,
            "frames": len(sequence) - results.start - 1,
            "seconds": results.seconds[results.start + 1 :].sum(),
            "stamp": fingerprint.stamp,
            "checksum": fingerprint.checksum(),
            "first_box": self._first_box(sequence),
            "updates": updates,
        }
        reserved = set(details)
        for name, row in results.signals.items():
            values = [float(f"{value:.5g}") if math.isfinite(value) else None for value in row.tolist()]
            details[f"signal_{name}" if name in reserved else name] = values
        files = self._files(sequence.name)
        self.forget(sequence.name)
        write_rows(files.times, results.seconds, decimals=6)
        write_rows(files.confidences, results.confidences, decimals=3)
        write_rows(files.boxes, results.boxes)
        write_json(files.details, details)

    def _first_box(self, sequence: Sequence) -> str:
        return ",".join(f"{value:.2f}" for value in self.run.first_box(sequence))

    def _stored_record(self) -> dict[str, Any]:
        """The record, if there are results that it describes."""
        return run_record.read_run_record(self.path) if self._tracked_names() else {}

    def _files(self, name: str) -> _Files:
        return _Files(
            details=self.path / "details" / f"{name}.json",
            boxes=self.path / f"{name}.txt",
            confidences=confidence_file(self.path, name),
            times=self.path / f"{name}_time.txt",
        )

    def _tracked_names(self) -> list[str]:
        """The sequences that have any file here."""
        finished = {path.stem for path in self.path.glob("details/[!.]*.json")}
        stems = {path.stem for path in self.path.glob("[!.]*_time.txt")}
        timed = {stem.removesuffix("_time") for stem in stems if f"{stem}_time" not in stems}
        return sorted(finished | timed)


def _has_same_frames(sequence: Sequence, details: dict[str, Any]) -> bool:
    """Whether a result's `details` are of these frames. They are read only if a file's size or time has changed."""
    if "checksum" not in details:
        coarse, crc = migrations.frames_digests(details)
        files = [file for of_stream in sequence.files() for file in of_stream]
        if coarse not in (None, sequence.coarse_fingerprint()):
            return False
        return crc is None or crc == crc_of(files)
    now = Fingerprint(sequence)
    return now.stamp == details["stamp"] or now.checksum() == details["checksum"]
