"""The settings of one of our trackers: its experiment, its weights and its method."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pura import migrations
from pura.config import Config, Model, config_path, load_config
from pura.errors import PuraError
from pura.files import bundled
from pura.local_paths import save_folder
from pura.methods.spec import MethodSpec
from pura.methods.syntax import parse_method
from pura.parameter.trained import TrainedWeights

_SHAPE_KEYS = "patch_size", "width", "depth", "heads", "head_widths", "layer_scale", "registers"


@dataclass(frozen=True)
class TrackerParams:
    """All that is needed to build one of our trackers."""

    name: str
    config: Config
    checkpoint: Path
    method: MethodSpec

    def with_method(self, method: MethodSpec) -> "TrackerParams":
        """The same under another method, which gets the experiment's options where it gives none."""
        return replace(self, method=method.with_defaults(self.config.tta.options))


def parameters(
    yaml_name: str | Path,
    checkpoint: str | Path | None = None,
    tta: str | None = None,
    overrides: Iterable[str] = (),
) -> TrackerParams:
    """Reads an experiment by name or from a file. `checkpoint` and `tta` replace its weights and its method."""
    from pura.models.checkpoint import read_record_of  # imports torch, which an exported tracker does without

    overrides = list(overrides)
    path = config_path(yaml_name)
    config = load_config(path, overrides)
    weights = Path(checkpoint) if checkpoint is not None else _weights_named_by(config, path)
    if not weights.is_file():
        raise PuraError(f"{weights}: no such checkpoint; train one, or give --checkpoint")

    trained = read_record_of(weights)
    path_for_weights = migrations.experiment_for(path, trained.get("model", {}).get("encoder"))
    architecture = _architecture_of(trained, load_config(path_for_weights).model)
    config = load_config(path_for_weights, architecture + overrides)

    for name, options in config.tta.options.items():
        MethodSpec.named(name, options).checked()
    method = parse_method(tta or config.tta.method).with_defaults(config.tta.options)
    return TrackerParams(path.stem, config, weights, method)


def _weights_named_by(config: Config, path: Path) -> Path:
    """A relative name counts from the experiment file's folder, from the package, or from the current folder."""
    named = config.test.checkpoint
    if named is None:
        return TrainedWeights(path.stem, save_folder()).find()
    return next((found for found in (path.parent / named, bundled(named)) if found.exists()), Path(named))


def _architecture_of(trained: dict[str, Any], model: Model) -> list[str]:
    """The overrides that turn an experiment's `model` into the one that some weights were `trained` with."""
    stored = trained.get("model", {})
    keys = list(trained.get("model_overrides", []))
    if "encoder" in keys or stored.get("encoder") == model.encoder:
        keys += _SHAPE_KEYS
        if Model.model_validate(stored).is_vit:  # its position embeddings fit one size of each crop
            keys += ["template_size", "search_size"]
    return [f"model.{key}={json.dumps(stored[key])}" for key in keys if key in stored]
