"""The trackers that can be run on a benchmark: ours, ours on ONNX Runtime, and anyone's class."""

import importlib
import os
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from pura.errors import PuraError
from pura.parameter.pura import TrackerParams
from pura.records import file_digest
from pura.tracker.loop import AnyTracker


class TrackerSpec(Protocol):
    """A recipe for a tracker, which can be sent to a worker process."""

    @property
    def label(self) -> str: ...

    def settings(self) -> dict[str, Any]:
        """All that shapes its results, without what is at its default."""

    def build(self, device: str | None, seed: int) -> AnyTracker: ...


@dataclass(frozen=True)
class OwnTracker:
    params: TrackerParams

    @property
    def label(self) -> str:
        return f"pura/{self.params.name}_{self.params.tta}"

    def settings(self) -> dict[str, Any]:
        config = self.params.config
        return {
            "checkpoint": file_digest(self.params.checkpoint),
            "model": config.model.model_dump(exclude_defaults=True),
            "test": config.test.model_dump(exclude_defaults=True, exclude={"checkpoint"}),
            "tta": self.params.tta,
            "options": self.params.tta_options,
        }

    def build(self, device: str | None, seed: int) -> AnyTracker:
        from pura.tracker.factory import build_tracker

        return build_tracker(self.params, device, seed)


@dataclass(frozen=True)
class ExportedTracker:
    folder: Path

    @property
    def label(self) -> str:
        return f"pura/{self.folder.resolve().name}_onnx"

    def settings(self) -> dict[str, Any]:
        from pura.deploy.bundle import Bundle

        return {"onnx": {path.name: file_digest(path) for path in Bundle(self.folder).checked_files()}}

    def build(self, device: str | None, seed: int) -> AnyTracker:
        from pura.deploy.runtime import load_onnx_tracker

        return load_onnx_tracker(self.folder)


@dataclass(frozen=True)
class ForeignTracker:
    path: str  # package.module:Class
    argument: str | None = None
    tta: str = "none"
    module: str = "network.box_head"
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return f"{self._split()[1]}/{Path(self.argument or 'default').stem}_{self.tta}"

    def settings(self) -> dict[str, Any]:
        adaptation = {"tta": self.tta, "module": self.module, "options": self.options} if self.tta != "none" else {}
        return {"class": ":".join(self._split()), "argument": self.argument, **adaptation}

    def build(self, device: str | None, seed: int) -> AnyTracker:
        from pura.tracker.adaptation import adapt_tracker

        module, name = self._split()
        # As with `python -m`, the user's code may lie in the folder that the command runs in.
        if os.curdir not in sys.path:
            sys.path.append(os.curdir)
        try:
            make = getattr(importlib.import_module(module), name)
        except (ImportError, AttributeError, ValueError, TypeError) as error:
            raise PuraError(f"{self.path}: {error}; name it as package.module:Class, and check PYTHONPATH") from None
        tracker = make() if self.argument is None else make(self.argument)
        if not (hasattr(tracker, "initialize") and hasattr(tracker, "track")):
            raise PuraError(f"{self.path}: not a tracker; give it initialize(image, info) and track(image)")
        return tracker if self.tta == "none" else adapt_tracker(tracker, self.module, self.tta, **self.options)

    def _split(self) -> tuple[str, str]:
        module, _, name = self.path.rpartition(":" if ":" in self.path else ".")
        return module, name
