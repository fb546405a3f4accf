"""Flags that several commands have."""

import argparse
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from pura.cli.common import add_overrides, at_least
from pura.datasets.missing import Missing
from pura.datasets.registry import BENCHMARKS, canonical_name
from pura.datasets.shifts import FAULTS, Shift
from pura.errors import PuraError, unknown
from pura.local_paths import save_folder

if TYPE_CHECKING:
    from pura.datasets.corruption import Corruption
    from pura.evaluation.jobs import Execution
    from pura.parameter.pura import TrackerParams
    from pura.parameter.sweep import Variant
    from pura.tracker.spec import TrackerSpec

METHOD_SYNTAX = "a name such as pura or auto+pura, or name:option=value,option=value"
SHIFT_SYNTAX = "NAME[:STRENGTH][@FRAME]"
MISSING_SYNTAX = "long|switch|random[:RATIO]|FILE"
CONFIGS = "small (default), tiny, base, vitt, vitb_256, a published tracker such as vipt, or a YAML file"
_TRAINED_FLAGS = "save_dir", "epoch", "stage"
_LARGEST_BATCH = 256
_DATASET_FLAGS = "--dataset_name", "--dataset"


def add_dataset(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(*_DATASET_FLAGS, type=dataset_name, required=True, metavar="NAME", help=", ".join(BENCHMARKS))


def add_datasets(parser: argparse.ArgumentParser) -> None:
    """Adds `--dataset_name` for a command that takes several. `dataset_names` reads its words."""
    purpose = f"{', '.join(BENCHMARKS)}; several with spaces or commas, or by repeating it"
    parser.add_argument(*_DATASET_FLAGS, nargs="+", action="extend", required=True, metavar="NAME", help=purpose)


def dataset_name(text: str, split: str = "test") -> str:
    """An argument type for a benchmark's name."""
    try:
        return canonical_name(text, split)
    except PuraError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def dataset_names(words: list[str]) -> list[str]:
    """The benchmarks that some words name, each once. A word may hold several, with commas."""
    typed = " ".join(words).replace(",", " ").split()
    if not typed:
        raise unknown("data set", "", BENCHMARKS)
    return list(dict.fromkeys(map(canonical_name, typed)))


def add_names(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--names", nargs="+", metavar="NAME", help="what to call the trackers: one for each folder")


def add_highlight(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--highlight", metavar="NAME", help="your own tracker, which is drawn thicker and on top")


def highlighted_of(arguments: argparse.Namespace, trackers: Collection[str]) -> str | None:
    """The tracker that `--highlight` names. Raises `PuraError` if it is none of `trackers`."""
    if arguments.highlight and arguments.highlight not in trackers:
        raise unknown("tracker", arguments.highlight, trackers)
    return arguments.highlight


def names_of(arguments: argparse.Namespace) -> dict[Path, str]:
    """The name that `--names` gives each results folder."""
    names, folders = arguments.names, arguments.results_dir
    if names and len(names) != len(folders):
        raise PuraError(
            f"--names has {len(names)} for {len(folders)} folders; give one each, in quotes if it has spaces"
        )
    return dict(zip(folders, names or [], strict=False))


def add_tracker(parser: argparse.ArgumentParser) -> None:
    """Adds the flags that change a tracker's weights, method and settings."""
    parser.add_argument("--checkpoint", type=Path, help="ours, or a published .pth.tar (default: the config's)")
    parser.add_argument("--tta", metavar="METHOD", help=f"{METHOD_SYNTAX}; none turns it off (default: the config's)")
    add_overrides(parser)


def add_config(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", help=f"{CONFIGS}; or your own tracker's argument")


def add_trained(parser: argparse.ArgumentParser) -> None:
    """Adds the flags that choose weights from a training run."""
    parser.add_argument("--save_dir", type=Path, help="take the weights that training wrote there, and write there too")
    parser.add_argument("--epoch", type=at_least(1), metavar="N", help="take that epoch's weights (default: the final)")
    parser.add_argument(
        "--stage", type=int, choices=[1, 2], help="of this stage (default: with --epoch 1, else the last)"
    )


def checkpoint_of(arguments: argparse.Namespace, variant: "Variant | None" = None) -> Path | None:
    """The weights that the flags choose, or that were trained for a sweep's `variant`. None means the config's own."""
    from pura.config import config_path
    from pura.parameter.trained import TrainedWeights

    save_dir, epoch, stage = (getattr(arguments, name, None) for name in _TRAINED_FLAGS)
    if arguments.checkpoint:
        refuse(arguments, ("epoch", "stage"), "the file that --checkpoint names; leave one of them out")
        return arguments.checkpoint
    if variant and variant.changes_training:
        return TrainedWeights(variant.trained_name, save_folder(save_dir)).find(stage, epoch)
    if not (save_dir or epoch or stage):
        return None
    name = config_path(arguments.config or "small").stem
    return TrainedWeights(name, save_folder(save_dir)).find(stage, epoch)


def name_of_epoch(arguments: argparse.Namespace) -> str:
    """What `--stage` and `--epoch` add to the name of a default folder, such as `_ep0003`."""
    stage = f"_stage{arguments.stage}" if arguments.stage else ""
    epoch = f"_ep{arguments.epoch:04d}" if arguments.epoch else ""
    return stage + epoch


def add_onnx(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--onnx", type=Path, metavar="DIR", help="run what `pura onnx` wrote, on ONNX Runtime")


def add_workers(parser: argparse.ArgumentParser) -> None:
    """Adds the flags for processes, batches and GPUs."""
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
    """How the flags say that jobs are to run."""
    from pura.evaluation.jobs import Execution

    return Execution(arguments.overwrite, arguments.threads, arguments.num_gpus, arguments.batch)


def add_sequences(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--sequence", nargs="+", action="extend", metavar="NAME", help="only these")
    parser.add_argument("--max_frames", type=at_least(2), metavar="N", help="only the start of each sequence")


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
    """An argument type for a random seed."""
    if at_least(0)(text) >= 2**32:
        raise argparse.ArgumentTypeError(f"{text} is over the limit of {2**32 - 1}")
    return int(text)


def corruption_of(arguments: argparse.Namespace) -> "Corruption":
    """The condition that the flags describe."""
    from pura.datasets.corruption import Corruption

    shift = Shift.parse(arguments.shift) if arguments.shift else None
    missing = Missing.parse(arguments.missing) if arguments.missing else None
    return Corruption(
        arguments.corruption, arguments.persistent, arguments.corrupt_modality, arguments.seed, shift, missing
    )


def params_of(arguments: argparse.Namespace) -> "TrackerParams":
    """The settings of our tracker that the flags name."""
    from pura.parameter.pura import parameters

    return parameters(arguments.config or "small", checkpoint_of(arguments), arguments.tta, arguments.set)


def add_any_tracker(parser: argparse.ArgumentParser) -> None:
    """Adds the flags that choose our tracker, an exported one or an external one."""
    add_own_tracker(parser)
    add_tracker(parser)
    add_module(parser)
    add_onnx(parser)
    parser.add_argument("--device", help="cpu, cuda or cuda:N (default: a GPU if there is one)")


def add_own_tracker(parser: argparse.ArgumentParser) -> None:
    """Adds `--tracker`, which names an external tracker."""
    parser.add_argument("--tracker", default="pura", metavar="MODULE:FUNCTION", help="your own, in place of ours")


def tracker_spec_of(arguments: argparse.Namespace, dataset: str = "custom") -> "TrackerSpec":
    """The tracker that a command's flags name."""
    from pura.naming import exported_tracker, is_external, parse_tracker

    if is_external(arguments.tracker):
        refuse(arguments, ("onnx", "device", "epoch", "stage"), "your own tracker; leave it out")
        checkpoint = arguments.checkpoint
    elif getattr(arguments, "onnx", None):
        refuse(arguments, ("module",), "our tracker; leave it out")
        refuse(arguments, ("epoch", "stage"), "an exported tracker; give it to pura onnx")
        exported = exported_tracker(arguments.onnx, arguments.tta, arguments.checkpoint, arguments.set)
        if arguments.config:
            exported.check_is_of(arguments.config)
        return exported
    else:
        checkpoint = checkpoint_of(arguments)
    return parse_tracker(
        arguments.tracker,
        arguments.config,
        method=getattr(arguments, "tta", None),
        checkpoint=checkpoint,
        overrides=arguments.set,
        module=arguments.module,
        dataset=dataset,
    )


def add_module(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--module", metavar="PATH", help="the part of your own tracker that adapts (default: found)")


def refuse(arguments: argparse.Namespace, names: Iterable[str], what: str) -> None:
    """A flag that would be ignored is an error."""
    for name in names:
        if getattr(arguments, name, None):
            raise PuraError(f"--{name} has no effect on {what}")
