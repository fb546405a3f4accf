"""The rows of a comparison: each tracker under each method."""

from dataclasses import dataclass, field
from typing import Any

from pura.tracker.spec import TrackerSpec
from pura.tta.spec import MethodSpec, as_text


@dataclass(frozen=True)
class Contender:
    """A tracker in a comparison.

    Attributes:
        name: What tells it from the other trackers. It is empty if there are none.
        family: The name that it shares with the other variants of a sweep.
        swept: The values in which it differs from those variants.
    """

    tracker: TrackerSpec
    name: str = ""
    family: str = ""
    swept: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class ComparedTracker:
    """One tracker under one method. For a sweep's table and plots, it has the swept options of both."""

    contender: Contender
    spec: MethodSpec

    @property
    def tracker(self) -> TrackerSpec:
        return self.contender.tracker.with_method(self.spec)

    @property
    def label(self) -> str:
        return _joined(self.contender.name, self.spec.label, " + ")

    @property
    def file_name(self) -> str:
        return _joined(self.contender.name, self.spec.file_name, "_")

    @property
    def method(self) -> str:
        return _joined(self.contender.family, self.spec.method, "+")

    @property
    def options(self) -> dict[str, Any]:
        return self.contender.swept | self.spec.options

    @property
    def swept(self) -> tuple[str, ...]:
        return *self.contender.swept, *self.spec.swept

    def value_of(self, option: str) -> str | None:
        """An option's value as text, or None if neither the tracker nor the method has it."""
        if option in self.contender.swept:
            return as_text(self.contender.swept[option])
        return self.spec.value_of(option)


def _joined(tracker: str, method: str, separator: str) -> str:
    return f"{tracker}{separator}{method}" if tracker else method
