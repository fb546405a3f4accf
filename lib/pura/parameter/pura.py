"""The tracker's settings, including which adaptation is on."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pura.config import Config, config_path, load_config
from pura.errors import PuraError
from pura.files import bundled

if TYPE_CHECKING:
    from pura.tta.spec import MethodSpec


@dataclass(frozen=True)
class TrackerParams:
    name: str
    config: Config
    checkpoint: Path
    tta: str

    @property
    def tta_options(self) -> dict[str, Any]:
        return self.config.tta.options.get(self.tta, {})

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
    if path == config_path("small") and checkpoint is not None and _encoder_of(weights) == "matching":
        config = load_config(bundled("experiments/pura/v1/small.yaml"), overrides)
    return TrackerParams(path.stem, config, weights, (tta or config.tta.method).lower())


def _encoder_of(weights: Path) -> str | None:
    from pura.models.checkpoint import read_record_of  # imports torch, which an exported tracker does without

    return read_record_of(weights).get("model", {}).get("encoder")


def trained_checkpoint(name: str, save_dir: Path, stage: int) -> Path:
    return save_dir / "checkpoints" / "train" / "pura" / name / f"stage{stage}.safetensors"
