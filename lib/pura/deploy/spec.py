"""The recipe for a tracker on ONNX Runtime."""

from dataclasses import dataclass
from pathlib import Path

from pura.deploy.bundle import Bundle
from pura.deploy.runtime import onnx_targets
from pura.records import Record, file_digest
from pura.tracker.own import loop_revisions
from pura.tracker.spec import TrackerSpec
from pura.tracker.targets import OwnTargets


@dataclass(frozen=True)
class ExportedTracker(TrackerSpec):
    """A folder that `pura onnx` wrote."""

    folder: Path

    @staticmethod
    def lies_in(folder: Path) -> bool:
        return Bundle(folder).record.is_file()

    @property
    def name(self) -> str:
        return self.folder.resolve().name

    @property
    def label(self) -> str:
        return f"pura/{self.name}_onnx"

    def precision(self, device: str) -> str:
        return "float32, backbone in int8" if Bundle(self.folder).settings()["int8"] else "float32"

    def record(self) -> Record:
        bundle = Bundle(self.folder)
        digests = {path.name: file_digest(path) for path in bundle.checked_files()}
        of_correction = bundle.preprocessing().record()
        _, test = bundle.config()
        revisions = loop_revisions(test) | of_correction.revisions
        return Record(weights=digests, code=of_correction.code, revisions=revisions)

    def build(self, device: str | None, seed: int, batch: int = 1) -> OwnTargets:
        return onnx_targets(Bundle(self.folder), threads=0, slots=batch)
