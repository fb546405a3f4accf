"""Flags that several commands have."""

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from pura.cli.common import add_overrides, at_least
from pura.data.shifts import FAULTS, Shift
from pura.datasets.registry import BENCHMARKS
from pura.errors import PuraError

if TYPE_CHECKING:
    from pura.data.corruption import Corruption
    from pura.experiments.tracker_specs import ForeignTracker, TrackerSpec
    from pura.parameter.pura import TrackerParams

METHOD_SYNTAX = "a name, or name:option=value,option=value"
SHIFT_SYNTAX = "NAME[:STRENGTH][@FRAME]"


def add_dataset(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dataset_name", type=str.lower, choices=list(BENCHMARKS), required=True)


def add_names(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--names", nargs="+", metavar="NAME", help="what to call the trackers: one for each folder")


def names_of(arguments: argparse.Namespace) -> dict[Path, str]:
    names, folders = arguments.names, arguments.results_dir
    if names and len(names) != len(folders):
        raise PuraError(
            f"--names has {len(names)} for {len(folders)} folders; give one each, in quotes if it has spaces"
        )
    return dict(zip(folders, names or [], strict=False))


def add_tracker(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--checkpoint", type=Path, help="ours, or a published .pth.tar (default: the config's)")
    parser.add_argument("--tta", metavar="METHOD", help=f"{METHOD_SYNTAX}; none turns it off (default: the config's)")
    add_overrides(parser)


def add_config(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", help="small, vitb_256 or a YAML file (default: small)")


def add_onnx(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--onnx", type=Path, metavar="DIR", help="run what `pura onnx` wrote, on ONNX Runtime")


def add_workers(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "For several processes or machines, as under Slurm, start it with torchrun and one --results_dir that all of "
        "them see. They share out the sequences, longest first. If one is lost, run the command again."
    )
    parser.add_argument("--threads", type=at_least(0), default=0, help="worker processes (default: one)")
    parser.add_argument("--num_gpus", type=at_least(0), help="GPUs to spread the workers over; 0 for the CPU")
    parser.add_argument("--use_lmdb", type=int, choices=[0, 1], default=0, help="read what `pura pack` wrote")
    parser.add_argument("--overwrite", action="store_true", help="replace earlier results")


def add_corruption(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--corruption", type=int, choices=range(4), default=0, help="severity (default: 0)")
    parser.add_argument("--persistent", action="store_true", help="one draw for a whole sequence")
    parser.add_argument("--shift", metavar=SHIFT_SYNTAX, help=f"a camera fault: {', '.join(FAULTS)}")
    add_corrupted_modality(parser)
    parser.add_argument("--seed", type=seed, default=0)


def add_corrupted_modality(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--corrupt_modality", choices=["both", "visible", "thermal"], default="both")


def seed(text: str) -> int:
    if at_least(0)(text) >= 2**32:
        raise argparse.ArgumentTypeError(f"{text} is over the limit of {2**32 - 1}")
    return int(text)


def corruption_of(arguments: argparse.Namespace) -> "Corruption":
    from pura.data.corruption import Corruption

    shift = Shift.parse(arguments.shift) if arguments.shift else None
    return Corruption(arguments.corruption, arguments.persistent, arguments.corrupt_modality, arguments.seed, shift)


def params_of(arguments: argparse.Namespace) -> "TrackerParams":
    from pura.parameter.pura import parameters
    from pura.tta.spec import parse_method

    params = parameters(arguments.config or "small", arguments.checkpoint, overrides=arguments.set)
    return params.with_method(parse_method(arguments.tta or params.tta))


def tracker_spec_of(arguments: argparse.Namespace) -> "TrackerSpec":
    from pura.experiments.tracker_specs import ExportedTracker, OwnTracker

    if arguments.onnx is None:
        return OwnTracker(params_of(arguments))
    refuse(arguments, ("checkpoint", "tta", "set"), "an exported tracker; give it to pura onnx")
    return ExportedTracker(arguments.onnx)


def add_module(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--module", metavar="PATH", help="the part of your own tracker that adapts (default: found)")


def foreign_tracker_of(arguments: argparse.Namespace, method: str, dataset: str) -> "ForeignTracker":
    from pura.experiments.tracker_specs import ForeignTracker
    from pura.tta.spec import parse_method

    refuse(arguments, ("set",), "your own tracker; pass it through the class's argument")
    spec = parse_method(method)
    return ForeignTracker(arguments.tracker, arguments.config, spec, arguments.module, arguments.checkpoint, dataset)


def refuse(arguments: argparse.Namespace, names: Iterable[str], what: str) -> None:
    """A flag that would be ignored is an error."""
    for name in names:
        if getattr(arguments, name):
            raise PuraError(f"--{name} has no effect on {what}")
