"""The settings of one of our trackers: its experiment, its weights and its method."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from pura import migrations
from pura.config import Config, config_path, load_config
from pura.errors import PuraError
from pura.files import bundled
from pura.methods.registry import check_is_known
from pura.methods.spec import MethodSpec
from pura.methods.syntax import parse_method

_BACKBONE_KEYS = ("patch_size", "width", "depth", "heads", "layer_scale", "registers", "template_size", "search_size")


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
    trained_model = trained.get("model", {})
    if trained.get("from_backbone") and config.model.is_vit and trained_model.get("encoder") == config.model.encoder:
        # Training has fitted the ViT to the backbone that it started from.
        shape = [f"model.{key}={json.dumps(trained_model[key])}" for key in _BACKBONE_KEYS if key in trained_model]
        overrides = shape + overrides
    config = load_config(migrations.experiment_for(path, trained_model.get("encoder")), overrides)

    for name in config.tta.options:
        check_is_known(name)
    method = parse_method(tta or config.tta.method).with_defaults(config.tta.options)
    return TrackerParams(path.stem, config, weights, method)


def _weights_named_by(config: Config, path: Path) -> Path:
    """A relative name counts from the experiment file's folder, from the package, or from the current folder."""
    named = config.test.checkpoint
    if named is None:
        return trained_checkpoint(path.stem, Path("output"), stage=2)
    return next((found for found in (path.parent / named, bundled(named)) if found.exists()), Path(named))


def trained_checkpoint(name: str, save_dir: Path, stage: int) -> Path:
    """Where training writes a stage's weights."""
    return save_dir / "checkpoints" / "train" / "pura" / name / f"stage{stage}.safetensors"
