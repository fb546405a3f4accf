"""The folder that holds an exported tracker."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pura.errors import PuraError
from pura.files import read_record, write_json
from pura.records import file_digest

FORMAT = 3


@dataclass(frozen=True)
class Bundle:
    folder: Path

    def graphs(self, streams: int) -> tuple[Path, Path]:
        """The template's and the step's. Format 1 has them for two streams only."""
        ending = "" if streams == 2 else "_one_stream"
        return self.folder / f"template{ending}.onnx", self.folder / f"step{ending}.onnx"

    @property
    def state(self) -> Path:
        return self.folder / "state.npz"

    @property
    def record(self) -> Path:
        return self.folder / "tracker.json"

    def seal(self, settings: dict[str, Any]) -> None:
        """Written last and naming the other files' digests, so that half an export is never run."""
        digests = {path.name: file_digest(path) for path in self._files(settings)}
        write_json(self.record, {"format": FORMAT, **settings, "files": digests})

    def settings(self) -> dict[str, Any]:
        if not self.record.is_file():
            raise PuraError(f"{self.folder}: no exported tracker here; make one with pura onnx")
        return read_record(self.record, FORMAT)

    def checked_files(self) -> list[Path]:
        settings = self.settings()
        digests, files = settings.get("files", {}), self._files(settings)
        for path in files:
            if not path.is_file() or file_digest(path) != digests.get(path.name):
                raise PuraError(f"{path}: missing, damaged or from another export; run pura onnx again")
        return [*files, self.record]

    def _files(self, settings: dict[str, Any]) -> list[Path]:
        return [*(path for streams in settings.get("streams", [2]) for path in self.graphs(streams)), self.state]
