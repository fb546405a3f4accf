"""The one syntax for a method: `NAME[+NAME][:OPTION=VALUE,...]`, such as `auto+pura:momentum=0.05`."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from pura.errors import PuraError
from pura.tta.spec import MethodSpec, as_text
from pura.yaml_text import parse_yaml

_MOST_IN_GRID = 256
_IMAGENET_EATA = {"margin": 0.4 * math.log(1000), "similarity": 0.05, "penalty": 2000}
# Short names for the steps of the two papers' ablations, and for EATA as TRIBE's authors ran it.
ABLATIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "pura_update": ("pura", {"recovery": False}),
    "pura_recovery": ("pura", {"scaling": False}),
    "tribe_no_anchor": ("tribe", {"anchor_weight": 0}),
    "tribe_plain_bn": ("tribe", {"normalization": "plain"}),
    "tribe_plain_bn_no_anchor": ("tribe", {"normalization": "plain", "anchor_weight": 0}),
    "eata_as_in_tribe": ("eata", _IMAGENET_EATA | {"average": False, "clean_batches": None}),
}
_PATTERN_WITH_STAR = re.compile(r"(?<=[=,\[])\s*(\*[^,\]]*)")  # YAML would take it for an alias


def parse_method(text: str) -> MethodSpec:
    """Reads and checks a method. Raises `PuraError` on an unknown name, option or value."""
    return read_method(text).checked()


def parse_methods(texts: Iterable[str]) -> list[MethodSpec]:
    """Reads several methods. A list of values for an option that takes one value stands for a method with each."""
    by_label = {spec.label: spec for text in texts for spec in _grid(read_method(text))}
    return list(by_label.values())


def read_method(text: str) -> MethodSpec:
    """Reads a method, and leaves its options unchecked."""
    name, _, written = text.partition(":")
    spec = _without_options(name.strip().lower())
    quoted = _PATTERN_WITH_STAR.sub(r"'\1'", written)
    try:
        options = dict(parse_yaml("{" + quoted.replace("=", ": ") + "}", text))
    except (ValueError, TypeError):
        raise PuraError(f"{text[:80]}: write a method as name or name:option=value, with each option once") from None
    label = f"{spec.label}:{written}" if written else spec.label
    return replace(spec, label=label, options=spec.options | options)


def _without_options(name: str) -> MethodSpec:
    """The method of this name, with only the options that an ablation's name implies."""
    parts = []
    implied: dict[str, Any] = {}
    for part in name.split("+"):
        full_name, options = ABLATIONS.get(part, (part, {}))
        parts.append(full_name)
        implied |= options
    return replace(MethodSpec.named("+".join(parts), implied), label=name)


def _grid(spec: MethodSpec) -> Iterator[MethodSpec]:
    swept = {option: values for option, values in spec.options.items() if _is_swept(spec, option, values)}
    if not swept:
        yield spec.checked()
        return
    if math.prod(map(len, swept.values())) > _MOST_IN_GRID:
        raise PuraError(f"{spec.label[:80]}: a grid has at most {_MOST_IN_GRID} methods; give fewer values")
    name = spec.label.partition(":")[0]
    implied = _without_options(name).options
    shown = [option for option in spec.options if option in swept or option not in implied]
    for values in itertools.product(*swept.values()):
        options = spec.options | dict(zip(swept, values, strict=True))
        written = ",".join(f"{option}={as_text(options[option])}" for option in shown)
        yield replace(spec, label=f"{name}:{written}", options=options, swept=tuple(swept)).checked()


def _is_swept(spec: MethodSpec, option: str, values: Any) -> bool:
    """Whether `values` is a list, where the option takes none."""
    try:
        replace(spec, options={option: values}).checked()
    except PuraError:
        return isinstance(values, list) and bool(values)
    return False
