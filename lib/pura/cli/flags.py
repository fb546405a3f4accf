"""Flags that several commands have."""

import argparse
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from pura.cli.common import add_overrides, at_least
from pura.data.missing import Missing
from pura.data.shifts import FAULTS, Shift
from pura.datasets.registry import BENCHMARKS
from pura.errors import PuraError

if TYPE_CHECKING:
    from pura.data.corruption import Corruption
    from pura.experiments.jobs import Execution
    from pura.experiments.tracker_specs import ForeignTracker, TrackerSpec
    from pura.parameter.pura import TrackerParams

METHOD_SYNTAX = "a name, or name:option=value,option=value"
SHIFT_SYNTAX = "NAME[:STRENGTH][@FRAME]"
MISSING_SYNTAX = "long|switch|random[:RATIO]|FILE"
_LARGEST_BATCH = 256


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
    parser.add_argument(
        "--config", help="small (default), base, vitb_256 or a YAML file; or your own tracker's argument"
    )


def add_onnx(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--onnx", type=Path, metavar="DIR", help="run what `pura onnx` wrote, on ONNX Runtime")


def add_workers(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "For several processes or machines, as under Slurm, start it with torchrun and one --results_dir that all of "
        "them see. They share out the sequences, longest first. If one is lost, run the command again."
    )
    parser.add_argument("--threads", type=at_least(0), default=0, help="worker processes (default: one)")
    parser.add_argument("--batch", type=_batch, metavar="N", help="sequences in one forward pass (default: 16)")
    parser.add_argument("--continual", action="store_true", help="keep the adaptation from one sequence to the next")
    parser.add_argument("--num_gpus", type=at_least(0), help="GPUs to spread the workers over; 0 for the CPU")
    parser.add_argument("--use_lmdb", type=int, choices=[0, 1], default=0, help="read what `pura pack` wrote")
    parser.add_argument("--overwrite", action="store_true", help="replace earlier results")


def _batch(text: str) -> int:
    if at_least(1)(text) > _LARGEST_BATCH:
        raise argparse.ArgumentTypeError(f"{text} is over the limit of {_LARGEST_BATCH}")
    return int(text)


def execution_of(arguments: argparse.Namespace) -> "Execution":
    from pura.experiments.jobs import Execution

    return Execution(arguments.overwrite, arguments.threads, arguments.num_gpus, arguments.batch)


def add_sequences(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--sequence", nargs="+", action="extend", metavar="NAME", help="only these")


def add_corruption(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--corruption", type=int, choices=range(4), default=0, help="severity (default: 0)")
    parser.add_argument("--persistent", action="store_true", help="one draw for a whole sequence")
    parser.add_argument("--shift", metavar=SHIFT_SYNTAX, help=f"a camera fault: {', '.join(FAULTS)}")
    parser.add_argument("--missing", metavar=MISSING_SYNTAX, help="frames in which one of two streams is black")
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
    missing = Missing.parse(arguments.missing) if arguments.missing else None
    return Corruption(
        arguments.corruption, arguments.persistent, arguments.corrupt_modality, arguments.seed, shift, missing
    )


def params_of(arguments: argparse.Namespace) -> "TrackerParams":
    from pura.parameter.pura import parameters
    from pura.tta.spec import parse_method

    params = parameters(arguments.config or "small", arguments.checkpoint, overrides=arguments.set)
    return params.with_method(parse_method(arguments.tta or params.tta))


def add_any_tracker(parser: argparse.ArgumentParser) -> None:
    add_own_tracker(parser)
    add_tracker(parser)
    add_module(parser)
    add_onnx(parser)
    parser.add_argument("--device", help="cpu, cuda or cuda:N (default: a GPU if there is one)")


def add_own_tracker(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--tracker", default="pura", metavar="MODULE:FUNCTION", help="your own, in place of ours")


def tracker_spec_of(arguments: argparse.Namespace, dataset: str = "custom") -> "TrackerSpec":
    from pura.experiments.tracker_specs import ExportedTracker, OwnTracker

    if arguments.tracker.lower() != "pura":
        refuse(arguments, ("onnx", "device"), "your own tracker; leave it out")
        return foreign_tracker_of(arguments, arguments.tta or "none", dataset)
    refuse(arguments, ("module",), "our tracker; leave it out")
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
    if not re.search("[.:]", arguments.tracker):
        raise PuraError(
            f"unknown tracker {arguments.tracker!r}; name your own as package.module:Class, and ours with --config"
        )
    spec = parse_method(method)
    return ForeignTracker(arguments.tracker, arguments.config, spec, arguments.module, arguments.checkpoint, dataset)


def refuse(arguments: argparse.Namespace, names: Iterable[str], what: str) -> None:
    """A flag that would be ignored is an error."""
    for name in names:
        if getattr(arguments, name, None):
            raise PuraError(f"--{name} has no effect on {what}")
