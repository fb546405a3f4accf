"""The flags that choose a tracker, its weights and its method, and the settings that they become."""

import argparse
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pura.cli.common import add_overrides, at_least
from pura.config import DEFAULT_EXPERIMENT, config_path
from pura.errors import PuraError, refuse_flags
from pura.local_paths import save_folder
from pura.parameter.trained import TrainedWeights

if TYPE_CHECKING:
    from pura.parameter.pura import TrackerParams
    from pura.parameter.sweep import Variant
    from pura.tracker.spec import TrackerSpec

CONFIGS = "small (default), tiny, base, vitt, vitb_256, a published tracker such as vipt, or a YAML file"
METHOD_SYNTAX = "a name such as pura or auto+pura, or name:option=value,option=value"
_STORED = "config", "checkpoint", "tta", "set", "onnx"


def add_config(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", help=f"{CONFIGS}; or your own tracker's argument")


def add_changes(parser: argparse.ArgumentParser) -> None:
    """Adds the flags that change a tracker's weights, method and settings."""
    parser.add_argument("--checkpoint", type=Path, help="ours, or a published .pth.tar (default: the config's)")
    parser.add_argument("--tta", metavar="METHOD", help=f"{METHOD_SYNTAX}; none turns it off (default: the config's)")
    add_overrides(parser)


def add_trained(parser: argparse.ArgumentParser) -> None:
    """Adds the flags that choose weights from a training run."""
    parser.add_argument("--save_dir", type=Path, help="take the weights that training wrote there, and write there too")
    parser.add_argument("--epoch", type=at_least(1), metavar="N", help="take that epoch's weights (default: the final)")
    parser.add_argument(
        "--stage", type=int, choices=[1, 2], help="of this stage (default: with --epoch 1, else the last)"
    )


def add_external(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--tracker", default="pura", metavar="MODULE:FUNCTION", help="your own, in place of ours")


def add_module(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--module", metavar="PATH", help="the part of your own tracker that adapts (default: found)")


def add_onnx(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--onnx", type=Path, metavar="DIR", help="run what `pura onnx` wrote, on ONNX Runtime")


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help="cpu, cuda or cuda:N (default: a GPU if there is one)")


def add_any_tracker(parser: argparse.ArgumentParser) -> None:
    """Adds the flags that choose our tracker, an exported one or an external one."""
    add_external(parser)
    add_changes(parser)
    add_module(parser)
    add_onnx(parser)
    add_device(parser)


@dataclass(frozen=True)
class TrackerChoice:
    """A command's tracker flags, each under its own name. A flag that the command lacks has its default."""

    tracker: str = "pura"
    config: str | None = None
    checkpoint: Path | None = None
    tta: str | None = None
    set: list[str] = field(default_factory=list)
    module: str | None = None
    onnx: Path | None = None
    device: str | None = None
    save_dir: Path | None = None
    epoch: int | None = None
    stage: int | None = None

    @classmethod
    def of(cls, arguments: argparse.Namespace, **replaced: Any) -> "TrackerChoice":
        """The choice that parsed arguments make, with some values `replaced`."""
        given = vars(arguments) | replaced
        return cls(**{flag.name: given[flag.name] for flag in fields(cls) if flag.name in given})

    @property
    def experiment(self) -> str:
        """The name or file of our tracker's config."""
        return self.config or DEFAULT_EXPERIMENT

    @property
    def epoch_suffix(self) -> str:
        """What `--stage` and `--epoch` add to the name of a default folder, such as `_ep0003`."""
        stage = f"_stage{self.stage}" if self.stage else ""
        epoch = f"_ep{self.epoch:04d}" if self.epoch else ""
        return stage + epoch

    def weights(self, variant: "Variant | None" = None) -> Path | None:
        """The chosen weights, or those that were trained for a sweep's `variant`. None means the config's own."""
        if self.checkpoint:
            refuse_flags(
                {"epoch": self.epoch, "stage": self.stage}, "the file that --checkpoint names; leave one of them out"
            )
            return self.checkpoint
        if variant and variant.changes_training:
            name = variant.trained_name
        elif self.save_dir or self.epoch or self.stage:
            name = config_path(self.experiment).stem
        else:
            return None
        return TrainedWeights(name, save_folder(self.save_dir)).find(self.stage, self.epoch)

    def params(self) -> "TrackerParams":
        """The settings of our tracker."""
        from pura.parameter.pura import parameters

        return parameters(self.experiment, self.weights(), self.tta, self.set)

    def spec(self, dataset: str = "custom") -> "TrackerSpec":
        """The tracker, be it ours, exported or external. Raises `PuraError` for a flag that it would ignore."""
        from pura.naming import exported_tracker, is_external, parse_tracker

        if is_external(self.tracker):
            refuse_flags(
                {"onnx": self.onnx, "device": self.device, "epoch": self.epoch, "stage": self.stage},
                "your own tracker; leave it out",
            )
            checkpoint = self.checkpoint
        elif self.onnx:
            refuse_flags({"module": self.module}, "our tracker; leave it out")
            refuse_flags({"epoch": self.epoch, "stage": self.stage}, "an exported tracker; give it to pura onnx")
            exported = exported_tracker(self.onnx, self.tta, self.checkpoint, self.set)
            if self.config:
                exported.check_is_of(self.config)
            return exported
        else:
            checkpoint = self.weights()
        return parse_tracker(self.tracker, self.config, self.tta, checkpoint, self.set, self.module, dataset)

    def as_json(self) -> dict[str, Any]:
        """The flags that were given, with whole paths. An external tracker is only noted, never run from a file."""
        if self.tracker.lower() != "pura":
            return {"outside": self.tracker}
        given = {name: getattr(self, name) for name in _STORED if getattr(self, name)}
        files = [name for name, value in given.items() if isinstance(value, Path)]
        if self.config and Path(self.config).is_file():
            files.append("config")
        return given | {name: str(Path(given[name]).resolve()) for name in files}

    def or_stored(self, record: dict[str, Any]) -> "TrackerChoice":
        """Itself if any flag names a tracker, and else the choice that `as_json` stored in `record`."""
        if self.as_json():
            return self
        if "outside" in record:
            fix = f"give --tracker {record['outside']} to go on with it, or --config {DEFAULT_EXPERIMENT} for ours"
            raise PuraError(f"these results are an external tracker's, and a stored name is never run; {fix}")
        stored = {name: record[name] for name in _STORED if name in record}
        for name in stored.keys() & {"checkpoint", "onnx"}:
            stored[name] = Path(stored[name])
        return replace(self, **stored)
