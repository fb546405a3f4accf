"""The trackers that can be run on a benchmark: ours, ours on ONNX Runtime, and anyone's class."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from pura.experiments.foreign import build_foreign
from pura.parameter.pura import TrackerParams
from pura.records import file_digest
from pura.tracker.conventions import Host

if TYPE_CHECKING:
    from pura.tta.spec import MethodSpec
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

    @property
    def name(self) -> str:
        return self.params.name

    def with_method(self, spec: "MethodSpec") -> "OwnTracker":
        return OwnTracker(self.params.with_method(spec))

    def settings(self) -> dict[str, Any]:
        config = self.params.config
        return {
            "checkpoint": file_digest(self.params.checkpoint),
            "model": config.model.model_dump(exclude_defaults=True),
            "test": config.test.model_dump(exclude_defaults=True, exclude={"checkpoint"}),
            "tta": self.params.tta,
            "options": self.params.tta_options,
            **_loop_version(config.test.cautious),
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

        bundle = Bundle(self.folder)
        digests = {path.name: file_digest(path) for path in bundle.checked_files()}
        return {"onnx": digests, **_loop_version(bundle.settings().get("test", {}).get("cautious", False))}

    def build(self, device: str | None, seed: int) -> AnyTracker:
        from pura.deploy.runtime import load_onnx_tracker

        return load_onnx_tracker(self.folder)


@dataclass(frozen=True)
class ForeignTracker:
    path: str  # package.module:Class
    argument: str | None
    method: "MethodSpec"
    module: str | None = None
    checkpoint: Path | None = None
    dataset: str = "custom"

    @property
    def label(self) -> str:
        return f"{self.name}/{Path(self.argument or 'default').stem}_{self.method.method}"

    @property
    def name(self) -> str:
        return self._split()[1]

    def settings(self) -> dict[str, Any]:
        settings: dict[str, Any] = {"class": ":".join(self._split()), "argument": self.argument}
        if self.method.method != "none":
            # The first release took this module where none was named. It is still the first to be looked for.
            module = self.module or "network.box_head"
            settings |= {"tta": self.method.method, "module": module, "options": self.method.options}
        return settings | ({"checkpoint": file_digest(self.checkpoint)} if self.checkpoint else {})

    def with_method(self, spec: "MethodSpec") -> "ForeignTracker":
        return replace(self, method=spec)

    def build(self, device: str | None, seed: int) -> AnyTracker:
        from pura.tracker.adaptation import AdaptedTracker

        tracker = build_foreign(*self._split(), self.argument, self.checkpoint, self.dataset)
        return Host(
            tracker if self.method.method == "none" else AdaptedTracker(tracker, self.module, self.method, seed)
        )

    def _split(self) -> tuple[str, str]:
        module, _, name = self.path.rpartition(":" if ":" in self.path else ".")
        return module, name


def _loop_version(cautious: bool) -> dict[str, int]:
    """The first release's cautious loop gave other boxes, which must not be mixed with these."""
    return {"cautious_loop": 2} if cautious else {}
