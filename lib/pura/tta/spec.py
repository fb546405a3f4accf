"""A method with its options as one word, such as `pura:momentum=0.05`. The one place where options are merged."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from torch import nn

from pura.errors import PuraError
from pura.tta.adapter import Adapter
from pura.tta.registry import adapt, checked_options, method_named, option_types
from pura.yaml_text import parse_yaml


@dataclass(frozen=True)
class MethodSpec:
    label: str
    method: str
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def file_name(self) -> str:
        return re.sub(r"[^\w.=+-]+", "_", self.label).strip("_")

    def over(self, defaults: Mapping[str, Any]) -> "MethodSpec":
        """With `defaults` under its own options."""
        return replace(self, options={**defaults, **self.options})

    def attach(self, module: nn.Module, **offered: Any) -> Adapter:
        """`offered` is what the host can supply, such as a seed. The method takes those that it has an option for."""
        accepted = option_types(method_named(self.method))
        taken = {name: value for name, value in offered.items() if name in accepted}
        return adapt(module, self.method, **self.over(taken).options)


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
    name, _, written = text.partition(":")
    name = name.lower()
    try:
        options = dict(parse_yaml("{" + written.replace("=", ": ") + "}", text))
    except (ValueError, TypeError):
        raise PuraError(f"{text[:80]}: write a method as name or name:option=value, with each option once") from None
    spec = ABLATIONS.get(name, MethodSpec(name, name))
    options = spec.options | options
    checked_options(spec.method, options)
    return MethodSpec(f"{name}:{written}" if written else name, spec.method, options)
