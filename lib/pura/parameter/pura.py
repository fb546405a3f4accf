"""The tracker's settings, including which adaptation is on."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pura.config import Config, config_path, load_config
from pura.errors import PuraError
from pura.files import bundled

if TYPE_CHECKING:
    from pura.tta.spec import MethodSpec

_BACKBONE_KEYS = ("patch_size", "width", "depth", "heads", "layer_scale", "registers", "template_size", "search_size")


@dataclass(frozen=True)
class TrackerParams:
    name: str
    config: Config
    checkpoint: Path
    tta: str

    @property
    def tta_options(self) -> dict[str, Any]:
        return self.config.tta.options.get(self.tta, {})

    @property
    def method(self) -> "MethodSpec":
        from pura.tta.spec import MethodSpec  # imports torch, which an exported tracker does without

        return MethodSpec(self.tta, self.tta, self.tta_options)

    def with_method(self, spec: "MethodSpec") -> "TrackerParams":
        config = self.config.model_copy(deep=True)
        config.tta.options[spec.method] = spec.over(config.tta.options.get(spec.method, {})).options
        return replace(self, config=config, tta=spec.method)


def parameters(
    yaml_name: str | Path,
    checkpoint: str | Path | None = None,
    tta: str | None = None,
    overrides: Iterable[str] = (),
) -> TrackerParams:
    """Settings from an experiment file. `checkpoint` and `tta` replace the file's."""
    overrides = list(overrides)
    config, path = load_config(yaml_name, overrides), config_path(yaml_name)
    if checkpoint is not None:
        weights = Path(checkpoint)
    elif config.test.checkpoint is None:
        weights = trained_checkpoint(path.stem, Path("output"), stage=2)
    else:
        named = config.test.checkpoint
        weights = next((found for found in (path.parent / named, bundled(named)) if found.exists()), Path(named))
    if not weights.is_file():
        raise PuraError(f"{weights}: no such checkpoint; train one, or give --checkpoint")
    trained_as = _model_of(weights)
    if config.model.encoder == "matching" and checkpoint is None and trained_as.get("encoder") == "gated":
        weights = bundled("pretrained/v1/small.safetensors")  # what that path held in the first release
    elif path == config_path("small") and trained_as.get("encoder") == "matching":
        config = load_config(bundled("experiments/pura/v1/small.yaml"), overrides)
    elif config.model.encoder == trained_as.get("encoder") == "vit" and "patch_size" in trained_as:
        # Training has fitted the ViT to the backbone that it started from.
        shape = [f"model.{key}={json.dumps(trained_as[key])}" for key in _BACKBONE_KEYS]
        config = load_config(yaml_name, [*shape, *overrides])
    return TrackerParams(path.stem, config, weights, (tta or config.tta.method).lower())


def _model_of(weights: Path) -> dict[str, Any]:
    from pura.models.checkpoint import read_record_of  # imports torch, which an exported tracker does without

    record = read_record_of(weights)
    model = record.get("model", {})
    return model if record.get("from_backbone") else {"encoder": model.get("encoder")}


def trained_checkpoint(name: str, save_dir: Path, stage: int) -> Path:
    return save_dir / "checkpoints" / "train" / "pura" / name / f"stage{stage}.safetensors"
