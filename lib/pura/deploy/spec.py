"""The recipe for a tracker on ONNX Runtime."""

import logging
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pura.config import Test, config_path, load_config
from pura.deploy.bundle import Bundle
from pura.deploy.runtime import onnx_targets
from pura.errors import PuraError
from pura.records import Record, file_digest
from pura.tracker.own import loop_revisions
from pura.tracker.spec import TrackerSpec
from pura.tracker.targets import OwnTargets

log = logging.getLogger(__name__)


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

    @property
    def starts_from_init_file(self) -> bool:
        return self._test.first_box == "init"

    @cached_property
    def _test(self) -> Test:
        return Bundle(self.folder).config()[1]

    def device_used(self, offered: str) -> str:
        return "cpu"

    def trained_on(self) -> dict[str, str]:
        return Bundle(self.folder).settings()["trained_on"]

    def check_is_of(self, config: str) -> None:
        """Raises `PuraError` unless this is an export of that experiment."""
        bundle = Bundle(self.folder)
        name = bundle.settings()["config"]
        model, _ = bundle.config()
        wanted = load_config(config).model.model_copy(update={"backbone": model.backbone})
        if not (name == config_path(config).stem if name else model == wanted):
            problem = f"an export of {name or 'another experiment'}, not of {config}"
            raise PuraError(f"{self.folder}: {problem}; leave {config} out, or export it with pura onnx")

    def precision(self, device: str) -> str:
        return "float32, backbone in int8" if Bundle(self.folder).settings()["int8"] else "float32"

    def record(self) -> Record:
        bundle = Bundle(self.folder)
        digests = {path.name: file_digest(path) for path in bundle.checked_files()}
        of_correction = bundle.preprocessing().record()
        revisions = loop_revisions(self._test) | of_correction.revisions
        return Record(weights=digests, code=of_correction.code, revisions=revisions)

    def build(self, device: str | None, seed: int, batch: int = 1) -> OwnTargets:
        log.info("weights: %s", self.folder)
        return onnx_targets(Bundle(self.folder), threads=0, slots=batch)
