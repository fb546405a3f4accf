"""A method with its options as one word, such as `pura:momentum=0.05`. The one place where options are merged."""

import itertools
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

from torch import nn

from pura.errors import PuraError
from pura.tta.adapter import Adapter
from pura.tta.registry import checked_options, method_named, option_types
from pura.yaml_text import parse_yaml

_MOST_IN_GRID = 256


@dataclass(frozen=True)
class MethodSpec:
    label: str
    method: str
    options: dict[str, Any] = field(default_factory=dict)
    swept: tuple[str, ...] = ()  # the options in which it differs from the others of its grid

    @property
    def file_name(self) -> str:
        return re.sub(r"[^\w.=+-]+", "_", self.label).strip("_")

    def value_of(self, option: str) -> str | None:
        """As it is typed, be it given or the default. None if the method has no such option."""
        defaults = {one.name: one.default for one in fields(method_named(self.method))}
        return as_text(self.options.get(option, defaults[option])) if option in defaults else None

    def over(self, defaults: Mapping[str, Any]) -> "MethodSpec":
        """With `defaults` under its own options."""
        return replace(self, options={**defaults, **self.options})

    def attach(self, module: nn.Module, **offered: Any) -> Adapter:
        """`offered` is what the host can supply, such as a seed. The method takes those that it has an option for."""
        accepted = option_types(method_named(self.method))
        taken = {name: value for name, value in offered.items() if name in accepted}
        return method_named(self.method)(module, **checked_options(self.method, self.over(taken).options))


_IMAGENET_EATA: dict[str, Any] = {"margin": 0.4 * math.log(1000), "similarity": 0.05, "penalty": 2000}
# The steps of the two papers' ablations, and EATA as TRIBE's authors ran it.
ABLATIONS = {
    spec.label: spec
    for spec in (
        MethodSpec("pura_update", "pura", {"recovery": False}),
        MethodSpec("pura_recovery", "pura", {"scaling": False}),
        MethodSpec("tribe_no_anchor", "tribe", {"anchor_weight": 0}),
        MethodSpec("tribe_plain_bn", "tribe", {"normalization": "plain"}),
        MethodSpec("tribe_plain_bn_no_anchor", "tribe", {"normalization": "plain", "anchor_weight": 0}),
        MethodSpec("eata_as_in_tribe", "eata", _IMAGENET_EATA | {"average": False, "clean_batches": None}),
    )
}


def parse_method(text: str) -> MethodSpec:
    spec = _as_written(text)
    checked_options(spec.method, spec.options)
    return spec


def parse_methods(texts: Iterable[str]) -> list[MethodSpec]:
    """A list of values, for an option that takes one, stands for a method with each. Several make a grid."""
    return list({spec.label: spec for text in texts for spec in _grid(_as_written(text))}.values())


def _as_written(text: str) -> MethodSpec:
    name, _, written = text.partition(":")
    name = name.lower()
    try:
        options = dict(parse_yaml("{" + written.replace("=", ": ") + "}", text))
    except (ValueError, TypeError):
        raise PuraError(f"{text[:80]}: write a method as name or name:option=value, with each option once") from None
    spec = ABLATIONS.get(name, MethodSpec(name, name))
    return MethodSpec(f"{name}:{written}" if written else name, spec.method, spec.options | options)


def _grid(spec: MethodSpec) -> Iterator[MethodSpec]:
    swept = {key: values for key, values in spec.options.items() if _is_swept(spec.method, key, values)}
    if math.prod(map(len, swept.values())) > _MOST_IN_GRID:
        raise PuraError(f"{spec.label[:80]}: a grid has at most {_MOST_IN_GRID} methods; give fewer values")
    name = spec.label.partition(":")[0]
    implied = ABLATIONS.get(name, MethodSpec(name, name)).options
    for values in itertools.product(*swept.values()):
        options = spec.options | dict(zip(swept, values, strict=True))
        checked_options(spec.method, options)
        shown = (f"{key}={as_text(value)}" for key, value in options.items() if key in swept or key not in implied)
        yield MethodSpec(f"{name}:{','.join(shown)}", spec.method, options, tuple(swept)) if swept else spec


def _is_swept(method: str, key: str, values: Any) -> bool:
    try:
        checked_options(method, {key: values})
    except PuraError:
        return isinstance(values, list) and bool(values)
    return False


def as_text(value: Any) -> str:
    """As it is typed."""
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
