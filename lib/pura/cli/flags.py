"""Flags that several commands have."""

import argparse
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from pura.cli.common import at_least
from pura.datasets.missing import Missing
from pura.datasets.registry import BENCHMARKS, canonical_name
from pura.datasets.shifts import FAULTS, Shift
from pura.errors import PuraError, unknown

if TYPE_CHECKING:
    from pura.datasets.corruption import Corruption
    from pura.evaluation.jobs import Execution

SHIFT_SYNTAX = "NAME[:STRENGTH][@FRAME]"
MISSING_SYNTAX = "long|switch|random[:RATIO]|FILE"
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
