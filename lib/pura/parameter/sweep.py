"""Sweeps over an experiment: in `--set`, a list for a key that takes one value stands for a variant with each."""

import itertools
import json
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pura.config import config_path, load_config
from pura.errors import PuraError
from pura.tta.spec import as_text
from pura.yaml_text import parse_yaml

_MOST_VARIANTS = 64


@dataclass(frozen=True)
class Variant:
    """An experiment with one value for each swept key.

    Attributes:
        experiment: The experiment's name or file.
        overrides: All of its `section.key=value` overrides.
        swept: The values in which it differs from the other variants, by dotted key.
    """

    experiment: str
    overrides: list[str]
    swept: dict[str, Any]

    @property
    def options(self) -> dict[str, Any]:
        """The swept values by the last part of their keys, unless two keys end alike."""
        short = {key.rpartition(".")[2]: value for key, value in self.swept.items()}
        return short if len(short) == len(self.swept) else self.swept

    @property
    def name(self) -> str:
        """The name of its folders, such as `mine_hidden=8`."""
        return self._name_with(self.options)

    @property
    def trained_name(self) -> str:
        """The name under which training keeps its weights. Keys of `test` and `tta` do not change those."""
        pairs = zip(self.swept, self.options.items(), strict=True)
        return self._name_with(dict(option for key, option in pairs if not key.startswith(("test.", "tta."))))

    @property
    def changes_training(self) -> bool:
        """Whether it needs weights of its own."""
        return self.trained_name != self._name_with({})

    def _name_with(self, options: dict[str, Any]) -> str:
        endings = (re.sub(r"[^\w.=+-]+", "_", f"_{key}={as_text(value)}") for key, value in options.items())
        return config_path(self.experiment).stem + "".join(endings)


def variants(experiment: str | Path, overrides: list[str]) -> list[Variant]:
    """Every combination of the swept values. Without a sweep, that is the experiment alone."""
    lists = {}
    fixed = []
    for override in overrides:
        key, _, text = override.partition("=")
        values = parse_yaml(text, f"--set {key}")
        if isinstance(values, list) and values:
            lists[key.strip().lower()] = values
        else:
            fixed.append(override)
    swept = {key: values for key, values in lists.items() if _is_swept(experiment, fixed, key, values)}
    if math.prod(map(len, swept.values())) > _MOST_VARIANTS:
        raise PuraError(f"--set: a sweep has at most {_MOST_VARIANTS} variants; give fewer values")
    found = []
    for values in itertools.product(*swept.values()):
        chosen = dict(zip(swept, values, strict=True))
        found.append(Variant(str(experiment), [*overrides, *itertools.starmap(_override, chosen.items())], chosen))
    return found


def _is_swept(experiment: str | Path, fixed: list[str], key: str, values: list[Any]) -> bool:
    """Whether the key refuses the list, and takes its first value."""
    takes_list = _is_valid(experiment, [*fixed, _override(key, values)])
    return not takes_list and _is_valid(experiment, [*fixed, _override(key, values[0])])


def _is_valid(experiment: str | Path, overrides: list[str]) -> bool:
    from pura.models.encoders.registry import ENCODERS  # imports torch, which only a list needs here

    try:
        model = load_config(experiment, overrides).model
        ENCODERS.named(model.encoder).options_in(model)
    except PuraError:
        return False
    return True


def _override(key: str, value: Any) -> str:
    return f"{key}={json.dumps(value, default=str)}"
