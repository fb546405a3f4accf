"""The settings of one of our trackers: its experiment, its weights and its method."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pura import migrations
from pura.config import Config, Model, config_path, load_config, shipped_experiments
from pura.errors import PuraError
from pura.files import bundled
from pura.local_paths import save_folder
from pura.parameter.trained import TrainedWeights
from pura.tta.spec import MethodSpec
from pura.tta.syntax import parse_method

_SHAPE_KEYS = "patch_size", "width", "depth", "heads", "head_widths", "layer_scale", "registers"


@dataclass(frozen=True)
class TrackerParams:
    """All that is needed to build one of our trackers."""

    name: str
    config: Config
    checkpoint: Path
    method: MethodSpec

    def with_method(self, method: MethodSpec) -> "TrackerParams":
        """Returns a copy that uses `method`. Options that it leaves unset come from the experiment."""
        return replace(self, method=method.with_defaults(self.config.tta.options))


def parameters(
    yaml_name: str | Path,
    checkpoint: str | Path | None = None,
    tta: str | None = None,
    overrides: Iterable[str] = (),
) -> TrackerParams:
    """Reads an experiment by name or from a file. `checkpoint` and `tta` replace its weights and its method."""
    from pura.models.checkpoint import read_record_of  # imports torch, which an exported tracker does without
    from pura.models.encoders.registry import ENCODERS

    overrides = list(overrides)
    path = config_path(yaml_name)
    config = load_config(path, overrides)
    weights = Path(checkpoint) if checkpoint is not None else default_weights(config, path)
    if not weights.is_file():
        raise PuraError(f"{weights}: no such checkpoint; train one, or give --checkpoint")

    trained = read_record_of(weights)
    architecture = migrations.overrides_for(trained, path) + _architecture_of(trained, load_config(path).model)
    config = load_config(path, architecture + overrides)

    ENCODERS.named(config.model.encoder).options_in(config.model)
    for name, options in config.tta.options.items():
        MethodSpec.named(name, options).checked()
    method = parse_method(tta or config.tta.method).with_defaults(config.tta.options)
    return TrackerParams(path.stem, config, weights, method)


def default_weights(config: Config, path: Path) -> Path:
    """The weights of the experiment in `path`, where no flag names any.

    Weights that were trained under a user's own experiment come before those that it took over from a shipped one.
    """
    trained = TrainedWeights(path.stem, save_folder())
    is_users = path not in shipped_experiments().values()
    published = config.published
    if config.test.checkpoint is not None:
        named = _located(config.test.checkpoint, path.parent)
        is_shipped = named.resolve().is_relative_to(bundled("pretrained"))
        return trained.find() if is_users and is_shipped and trained.exist else named
    if published is None or (trained.exist and (is_users or not published.repository)):
        return trained.find()
    if published.repository:
        from pura.parameter.download import downloaded

        return downloaded(published.repository, published.file)
    raise PuraError(
        f"{path.stem} needs its authors' weights; download {published.file} from {published.page}, "
        "and give it with --checkpoint (to train from it, with --init)"
    )


def _located(named: str, folder: Path) -> Path:
    """A relative name counts from the experiment file's folder, from the package, or from the current folder."""
    return next((found for found in (folder / named, bundled(named)) if found.exists()), Path(named))


def _architecture_of(trained: dict[str, Any], model: Model) -> list[str]:
    """The overrides that turn an experiment's `model` into the one that some weights were `trained` with."""
    from pura.models.encoders.registry import ENCODERS
    from pura.models.encoders.vit_base import VitBase

    stored = trained.get("model", {})
    keys = list(trained.get("model_overrides", []))
    if "encoder" in keys or stored.get("encoder") == model.encoder:
        keys += _SHAPE_KEYS
        if issubclass(ENCODERS.named(stored["encoder"]), VitBase):  # its position embeddings fit one size of each crop
            keys += ["template_size", "search_size"]
    return [f"model.{key}={json.dumps(stored[key])}" for key in keys if key in stored]
