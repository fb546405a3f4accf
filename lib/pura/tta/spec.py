"""A method with its options."""

import dataclasses
import json
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from pura.errors import PuraError, unknown
from pura.plugins import code_digest
from pura.records import Record
from pura.tta.registry import (
    ADAPTERS,
    PREPROCESSORS,
    STAND_INS,
    adapter_named,
    check_is_known,
    checked_options,
    class_named,
    option_types,
    preprocessor_named,
)

if TYPE_CHECKING:
    from torch import nn

    from pura.tta.adapter import Adapter
    from pura.tta.preprocessing.preprocessor import Preprocessor

# How the rivals run on a tracker, where that differs from their settings on classifiers.
_TRACKER_DEFAULTS: dict[str, dict[str, Any]] = {
    "tent": {"optimizer": "adamw", "lr": 1e-3},
    "eta": {"optimizer": "sgd", "lr": 2.5e-4},
    "cotta": {"optimizer": "sgd", "lr": 0.01},
}


@dataclass(frozen=True)
class MethodSpec:
    """A preprocessor, an adapter or both, by their registered names. Each option goes to the part that has it."""

    label: str  # as it was typed
    preprocessor: str | None = None
    adapter: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    swept: tuple[str, ...] = ()  # the options in which it differs from the others of its grid

    @classmethod
    def named(cls, name: str, options: dict[str, Any] | None = None) -> "MethodSpec":
        """The method of a name such as `pura` or `auto+pura`. Raises `PuraError` if there is none."""
        parts = [part.strip() for part in name.lower().split("+")]
        for part in parts:
            check_is_known(part)
        preprocessors = [part for part in parts if part in PREPROCESSORS]
        adapters = [part for part in parts if part in ADAPTERS and part != "none"]
        if len(preprocessors) > 1 or len(adapters) > 1:
            raise PuraError(f"{name}: a method has one frame correction and one adapter at most, as auto+pura has")
        return cls(name.lower(), next(iter(preprocessors), None), next(iter(adapters), None), options or {})

    @property
    def parts(self) -> list[str]:
        return [part for part in (self.preprocessor, self.adapter) if part]

    @property
    def method(self) -> str:
        """Its name without options."""
        return "+".join(self.parts) or "none"

    @property
    def file_name(self) -> str:
        return re.sub(r"[^\w.=+-]+", "_", self.label).strip("_")

    @property
    def adapter_class(self) -> "type[Adapter]":
        """The adapter's class. For a method without an adapter, it is the one that changes nothing."""
        return adapter_named(self.adapter or "none")

    @property
    def is_random(self) -> bool:
        return self.adapter is not None and self.adapter_class.traits.is_random

    def options_of(self, part: str | None) -> dict[str, Any]:
        """The options that belong to its preprocessor or its adapter."""
        accepted = option_types(class_named(part)) if part else {}
        return {option: value for option, value in self.options.items() if option in accepted}

    def checked(self) -> "MethodSpec":
        """Returns itself, or raises `PuraError` if an option is unknown or out of range."""
        accepted = {option for part in self.parts for option in option_types(class_named(part))}
        for option in self.options.keys() - accepted:
            if not accepted:
                raise PuraError(f"{self.method} has no options; leave {option} out")
            raise unknown(f"option of {self.method}", option, accepted)
        for part in self.parts:
            checked_options(part, self.options_of(part))
        return self

    def value_of(self, option: str) -> str | None:
        """An option's given or default value as text, or None if the method has no such option."""
        defaults = {entry.name: entry.default for part in self.parts for entry in dataclasses.fields(class_named(part))}
        return as_text(self.options.get(option, defaults[option])) if option in defaults else None

    def with_defaults(self, defaults: Mapping[str, Mapping[str, Any]]) -> "MethodSpec":
        """The same method with further options where it gives none. `defaults` holds them by the parts' names."""
        options: dict[str, Any] = {}
        for part in self.parts:
            options |= defaults.get(part, {})
        return replace(self, options=options | self.options)

    def for_tracker(self) -> "MethodSpec":
        """The same method with its settings for trackers. Raises `PuraError` if it suits classifiers only."""
        if self.adapter and not self.adapter_class.traits.suits_trackers:
            adapters = [name for name in ADAPTERS if adapter_named(name).traits.suits_trackers]
            suited = ", ".join([*adapters, *PREPROCESSORS])
            raise PuraError(f"{self.adapter} works on classifiers only; on a tracker, use one of {suited}")
        return self.with_defaults(_TRACKER_DEFAULTS)

    def without_frames(self) -> "MethodSpec | None":
        """The method for a network whose frames cannot be reached, or None if there is no such thing."""
        if self.preprocessor is None:
            return self
        if self.adapter is None and self.preprocessor in STAND_INS:
            return replace(self, preprocessor=None, adapter=STAND_INS[self.preprocessor])
        return None

    def build_preprocessor(self, **offered: Any) -> "Preprocessor":
        """A new preprocessor, which changes nothing if the method has none. See `attach` for `offered`."""
        from pura.tta.preprocessing.preprocessor import Preprocessor  # adapting a module must not load OpenCV

        if self.preprocessor is None:
            return Preprocessor()
        return preprocessor_named(self.preprocessor)(**self._arguments(self.preprocessor, offered))

    def attach(self, module: "nn.Module", **offered: Any) -> "Adapter":
        """Attaches the adapter to `module`. It takes each `offered` value, such as a seed, that is an option."""
        return self.adapter_class(module, **self._arguments(self.adapter or "none", offered))

    def record(self) -> Record:
        """What of the method shapes a result: its name, its options, and the version of its code."""
        code, revisions = {}, {}
        for part in self.parts:
            kind = class_named(part)
            if kind.__module__.startswith("pura."):
                revisions[part] = kind.revision
            else:
                key = "method" if part == self.adapter else "preprocessor"
                code[key] = code_digest(sys.modules[kind.__module__])
        return Record({"tta": self.method, "options": self.options}, code=code, revisions=revisions)

    def _arguments(self, part: str, offered: dict[str, Any]) -> dict[str, Any]:
        return checked_options(part, replace(self, options=offered | self.options).options_of(part))


def as_text(value: Any) -> str:
    """An option's value as a user would type it."""
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
