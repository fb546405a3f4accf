"""A method with its options as one word, such as `pura:momentum=0.05,recovery=false`."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

import yaml

from pura.errors import PuraError
from pura.parameter.pura import TrackerParams


@dataclass(frozen=True)
class MethodSpec:
    label: str
    method: str
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def file_name(self) -> str:
        return re.sub(r"[^\w.=+-]+", "_", self.label).strip("_")

    def applied_to(self, params: TrackerParams) -> TrackerParams:
        """These options go on top of those that the config has for the method."""
        config = params.config.model_copy(deep=True)
        config.tta.options[self.method] = config.tta.options.get(self.method, {}) | self.options
        return replace(params, config=config, tta=self.method)


# The steps of the two papers' ablations.
ABLATIONS = {
    spec.label: spec
    for spec in (
        MethodSpec("pura_update", "pura", {"recovery": False}),
        MethodSpec("pura_recovery", "pura", {"scaling": False}),
        MethodSpec("tribe_no_anchor", "tribe", {"anchor_weight": 0}),
    )
}


def parse_method(text: str) -> MethodSpec:
    from pura.tta.options import checked_options
    from pura.tta.registry import method_named

    name, _, written = text.partition(":")
    name = name.lower()
    try:
        options = yaml.safe_load("{" + written.replace("=", ": ") + "}")
    except yaml.YAMLError:
        raise PuraError(f"{text}: write a method as name or name:option=value,option=value") from None
    spec = ABLATIONS.get(name, MethodSpec(name, name))
    options = spec.options | {str(key): value for key, value in options.items()}
    checked_options(method_named(spec.method), spec.method, options)
    return MethodSpec(f"{name}:{written}" if written else name, spec.method, options)
