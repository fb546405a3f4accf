"""The trackers that can be run: ours, ours on ONNX Runtime, and anyone's."""

import functools
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from pura.experiments.foreign import build_foreign, foreign_module
from pura.parameter.pura import TrackerParams
from pura.plugins import code_digest
from pura.records import file_digest
from pura.tracker.host import Host, HostTargets
from pura.tracker.tracker import OwnTargets, Targets

if TYPE_CHECKING:
    from pura.tta.spec import MethodSpec


class TrackerSpec(Protocol):
    """A recipe for a tracker, which can be sent to a worker process."""

    @property
    def label(self) -> str: ...

    @property
    def can_batch(self) -> bool: ...

    def settings(self) -> dict[str, Any]:
        """All that shapes its results, without what is at its default."""

    def build(self, device: str | None, seed: int, batch: int = 1) -> Targets: ...


@dataclass(frozen=True)
class OwnTracker:
    params: TrackerParams

    @property
    def label(self) -> str:
        return f"pura/{self.params.name}_{self.params.tta}"

    @property
    def name(self) -> str:
        return self.params.name

    @property
    def can_batch(self) -> bool:
        from pura.tracker.preparation import can_batch

        return can_batch(self.params.method)

    def with_method(self, spec: "MethodSpec") -> "OwnTracker":
        return OwnTracker(self.params.with_method(spec))

    def settings(self) -> dict[str, Any]:
        config = self.params.config
        return {
            "checkpoint": file_digest(self.params.checkpoint),
            "model": config.model.model_dump(exclude_defaults=True, exclude={"backbone"}),
            "test": config.test.model_dump(exclude_defaults=True, exclude={"checkpoint"}),
            "tta": self.params.tta,
            "options": self.params.tta_options,
            **_loop_version(config.test.cautious),
            **_method_version(self.params.tta),
            **_encoder_version(config.model.encoder),
        }

    def build(self, device: str | None, seed: int, batch: int = 1) -> Targets:
        from pura.tracker.factory import build_engine

        build = functools.partial(build_engine, self.params, device, seed, batch)
        return OwnTargets(build, self.params.config.model, self.params.config.test)


@dataclass(frozen=True)
class ExportedTracker:
    folder: Path
    can_batch = False

    @property
    def label(self) -> str:
        return f"pura/{self.folder.resolve().name}_onnx"

    def settings(self) -> dict[str, Any]:
        from pura.deploy.bundle import Bundle

        bundle = Bundle(self.folder)
        digests = {path.name: file_digest(path) for path in bundle.checked_files()}
        return {"onnx": digests, **_loop_version(bundle.settings().get("test", {}).get("cautious", False))}

    def build(self, device: str | None, seed: int, batch: int = 1) -> Targets:
        from pura.deploy.runtime import load_onnx_tracker

        tracker = load_onnx_tracker(self.folder, slots=batch)
        return OwnTargets(lambda: tracker.engine, tracker.model, tracker.test)


@dataclass(frozen=True)
class ForeignTracker:
    path: str  # package.module:Class
    argument: str | None
    method: "MethodSpec"
    module: str | None = None
    checkpoint: Path | None = None
    dataset: str = "custom"
    can_batch = False

    @property
    def label(self) -> str:
        return f"{self.name}/{Path(self.argument or 'default').stem}_{self.method.method}"

    @property
    def name(self) -> str:
        return self._split()[1]

    def settings(self) -> dict[str, Any]:
        settings: dict[str, Any] = {"class": ":".join(self._split()), "argument": self.argument}
        settings["tracker_code"] = code_digest(foreign_module(self._split()[0]))
        if self.argument and len(self.argument) < 1000 and Path(self.argument).is_file():
            settings["argument_code"] = file_digest(Path(self.argument))
        if self.method.method != "none":
            # The first release took this module where none was named. It is still the first to be looked for.
            module = self.module or "network.box_head"
            settings |= {"tta": self.method.method, "module": module, "options": self.method.options}
            settings |= _method_version(self.method.method)
        return settings | ({"checkpoint": file_digest(self.checkpoint)} if self.checkpoint else {})

    def with_method(self, spec: "MethodSpec") -> "ForeignTracker":
        return replace(self, method=spec)

    def build(self, device: str | None, seed: int, batch: int = 1) -> Targets:
        return HostTargets(functools.partial(self._host, seed))

    def _host(self, seed: int) -> Host:
        from pura.tracker.adaptation import AdaptedTracker

        tracker = build_foreign(*self._split(), self.argument, self.checkpoint, self.dataset)
        if self.method.method != "none":
            return Host(AdaptedTracker(tracker, self.module, self.method, seed), tracker)
        return Host(tracker, tracker.tracker if isinstance(tracker, AdaptedTracker) else tracker)

    def _split(self) -> tuple[str, str]:
        module, _, name = self.path.rpartition(":" if ":" in self.path else ".")
        return module, name


def _loop_version(cautious: bool) -> dict[str, int]:
    """The first release's cautious loop gave other boxes, which must not be mixed with these."""
    return {"cautious_loop": 2} if cautious else {}


def _method_version(name: str) -> dict[str, Any]:
    from pura.tta.registry import method_named

    kind = method_named(name)
    return ({"input_stage": 1} if kind.input_stage else {}) | _outside_code("method_code", kind)


def _encoder_version(name: str) -> dict[str, str]:
    from pura.models.encoders.registry import encoder_named

    return _outside_code("encoder_code", encoder_named(name))


def _outside_code(key: str, kind: type) -> dict[str, str]:
    return {} if kind.__module__.startswith("pura.") else {key: code_digest(sys.modules[kind.__module__])}
