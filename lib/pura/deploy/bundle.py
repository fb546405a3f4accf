"""The folder that holds an exported tracker."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from pura import migrations
from pura.config import Model, Test
from pura.errors import PuraError
from pura.files import read_record, write_json
from pura.records import file_digest
from pura.tta.spec import MethodSpec

FORMAT = 5


@dataclass(frozen=True)
class Bundle:
    """The files of an exported tracker."""

    folder: Path

    def graphs(self, streams: int) -> tuple[Path, Path]:
        """The template's graph and the step's, for one stream or two."""
        ending = "" if streams == 2 else "_one_stream"
        return self.folder / f"template{ending}.onnx", self.folder / f"step{ending}.onnx"

    @property
    def state(self) -> Path:
        return self.folder / "state.npz"

    @property
    def record(self) -> Path:
        return self.folder / "tracker.json"

    def seal(self, settings: dict[str, Any]) -> None:
        """Writes the record. It comes last and has the other files' digests, so that half an export never runs."""
        digests = {path.name: file_digest(path) for path in self._files(settings)}
        write_json(self.record, {"format": FORMAT, **settings, "files": digests})

    def settings(self) -> dict[str, Any]:
        if not self.record.is_file():
            raise PuraError(f"{self.folder}: no exported tracker here; make one with pura onnx")
        return migrations.onnx_settings(read_record(self.record, FORMAT))

    def config(self) -> tuple[Model, Test]:
        """The crops' and the loop's settings."""
        settings = self.settings()
        try:
            return Model.model_validate(settings.get("model")), Test.model_validate(settings.get("test"))
        except ValidationError:
            raise PuraError(f"{self.record}: its settings are damaged; run pura onnx again") from None

    def preprocessing(self) -> MethodSpec:
        """The part of the method that runs before the graphs."""
        settings = self.settings()
        return MethodSpec.named(settings["preprocessor"] or "none", settings["preprocessor_options"])

    def checked_files(self) -> list[Path]:
        settings = self.settings()
        digests = settings.get("files", {})
        files = self._files(settings)
        for path in files:
            if not path.is_file() or file_digest(path) != digests.get(path.name):
                raise PuraError(f"{path}: missing, damaged or from another export; run pura onnx again")
        return [*files, self.record]

    def _files(self, settings: dict[str, Any]) -> list[Path]:
        graphs = [path for streams in settings["streams"] for path in self.graphs(streams)]
        return [*graphs, self.state]
