"""The recipe for an external tracker."""

import functools
from dataclasses import dataclass, replace
from pathlib import Path

from pura.plugins import code_digest
from pura.records import Record, file_digest
from pura.tracker.external.adapted import AdaptedTracker
from pura.tracker.external.loading import build_external, external_module
from pura.tracker.external.target import ExternalTarget, ExternalTargets
from pura.tracker.spec import TrackerSpec
from pura.tta.spec import MethodSpec

_LONGEST_PATH = 1000


@dataclass(frozen=True)
class ExternalTracker(TrackerSpec):
    """A user's class or function that gives a tracker, with the method around it."""

    path: str  # package.module:Class
    argument: str | None  # what it is called with
    method: MethodSpec
    module: str | None = None  # the part that an adapter changes
    checkpoint: Path | None = None
    dataset: str = "custom"

    @property
    def name(self) -> str:
        return self._module_and_name()[1]

    @property
    def label(self) -> str:
        return f"{self.name}/{Path(self.argument or 'default').stem}_{self.method.method}"

    def with_method(self, method: MethodSpec) -> "ExternalTracker":
        return replace(self, method=method)

    def record(self) -> Record:
        module_name, name = self._module_and_name()
        settings = {"class": f"{module_name}:{name}", "argument": self.argument}
        if self.module and self.method.adapter:
            settings["module"] = self.module
        code = {"tracker": code_digest(external_module(module_name))}
        if self.argument and len(self.argument) < _LONGEST_PATH and Path(self.argument).is_file():
            code["tracker config"] = file_digest(Path(self.argument))
        weights = {"checkpoint": file_digest(self.checkpoint)} if self.checkpoint else {}
        return Record(settings, weights, code=code) | self.method.record()

    def build(self, device: str | None, seed: int, batch: int = 1) -> ExternalTargets:
        return ExternalTargets(functools.partial(self._new_target, seed))

    def _new_target(self, seed: int) -> ExternalTarget:
        tracker = build_external(*self._module_and_name(), self.argument, self.checkpoint, self.dataset)
        if self.method.parts:
            tracker = AdaptedTracker(tracker, self.module if self.method.adapter else None, self.method, seed)
        return ExternalTarget(tracker)

    def _module_and_name(self) -> tuple[str, str]:
        module, _, name = self.path.rpartition(":" if ":" in self.path else ".")
        return module, name
