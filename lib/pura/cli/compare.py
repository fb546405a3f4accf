"""`pura compare`"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from pura.cli import flags, tracker_flags
from pura.cli.common import add_data_dir, add_overrides, at_least
from pura.cli.tracker_flags import TrackerChoice
from pura.datasets.corruption import CLEAN, Corruption
from pura.datasets.missing import Missing
from pura.datasets.shifts import Shift
from pura.errors import PuraError
from pura.local_paths import save_folder

if TYPE_CHECKING:
    from pura.evaluation.comparison_rows import Contender

_METHODS = [
    "none",
    "levels",
    "bn",
    "adabn",
    "tent",
    "eta",
    "cotta",
    "tribe",
    "pura_update",
    "pura_recovery",
    "pura",
    "anchored",
    "auto",
]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    tracker_flags.add_external(parser)
    parser.add_argument(
        "--config", nargs="+", help=f"one or more of {tracker_flags.CONFIGS}; or your tracker's argument"
    )
    tracker_flags.add_module(parser)
    flags.add_datasets(parser)
    add_data_dir(parser)
    parser.add_argument("--results_dir", type=Path, help="default: output/compare")
    parser.add_argument(
        "--methods",
        nargs="+",
        default=_METHODS,
        help=f"each {tracker_flags.METHOD_SYNTAX}; option=[a,b] sweeps it (default: all)",
    )
    parser.add_argument(
        "--severities", type=int, choices=range(4), nargs="+", help="default: all; with other conditions, 0"
    )
    parser.add_argument(
        "--persistent",
        type=int,
        choices=range(1, 4),
        nargs="*",
        help="severities of one draw a sequence (default: 3, unless other conditions are named)",
    )
    flags.add_corrupted_modality(parser)
    parser.add_argument("--shifts", nargs="+", default=[], metavar=flags.SHIFT_SYNTAX, help="camera faults")
    parser.add_argument("--missing", nargs="+", default=[], metavar=flags.MISSING_SYNTAX, help="missing modalities")
    parser.add_argument("--names", nargs="+", metavar="NAME", help="what to call the rows: one for each")
    flags.add_sequences(parser)
    parser.add_argument("--seeds", type=flags.seed, nargs="+", help="default: 0 1 2; with --shifts, 0")
    parser.add_argument(
        "--repeats", type=at_least(1), default=1, help="runs to average, all but one from a jittered first box"
    )
    parser.add_argument(
        "--checkpoint", type=Path, nargs="+", help="weights, one file for each config (default: the config's)"
    )
    tracker_flags.add_trained(parser)
    add_overrides(parser)
    flags.add_workers(parser)


def run(arguments: argparse.Namespace) -> None:
    datasets = flags.dataset_names(arguments.dataset_name)
    conditions = _conditions(arguments)

    from pura.evaluation.comparison import Comparison
    from pura.evaluation.comparison_report import run_comparison
    from pura.evaluation.comparison_rows import ComparedTracker
    from pura.evaluation.test_sets import DataSelection, TestSet
    from pura.tta.syntax import parse_methods

    methods = parse_methods(arguments.methods)
    choices = _choices(arguments)
    contenders = _contenders(choices, datasets[0])
    rows = [ComparedTracker(contender, method) for contender in contenders for method in methods]
    names = arguments.names
    if names and (len(names) != len(rows) or len(set(names)) < len(names)):
        raise PuraError(f"--names needs {len(rows)} different names, one for each row; quote one that has spaces")
    data = DataSelection(arguments.data_dir, arguments.use_lmdb, arguments.sequence)
    if arguments.sequence and len(datasets) > 1:
        raise PuraError("--sequence chooses among one data set's sequences; give one --dataset_name")
    default_seeds = [0] if arguments.shifts or arguments.missing else [0, 1, 2]
    seeds = list(dict.fromkeys(arguments.seeds or default_seeds))
    test_sets = [TestSet.open(data, name, arguments.max_frames) for name in datasets]
    folder = arguments.results_dir or save_folder(arguments.save_dir) / f"compare{choices[0].epoch_suffix}"
    names_by_label = {row.label: name for row, name in zip(rows, names or [], strict=False)}
    comparison = Comparison(
        rows, test_sets, conditions, seeds, folder, arguments.repeats, arguments.continual, names_by_label
    )
    if reported := run_comparison(comparison, flags.execution_of(arguments)):
        tables, page = reported
        print("\n\n".join(table.text() for table in tables), f"report in {page}", sep="\n")


def _choices(arguments: argparse.Namespace) -> list[TrackerChoice]:
    """The tracker flags for each config."""
    configs = arguments.config or [None]
    checkpoints = arguments.checkpoint or [None] * len(configs)
    if len(checkpoints) != len(configs):
        raise PuraError(f"--checkpoint has {len(checkpoints)} files for {len(configs)} configs; give one for each")
    return [
        TrackerChoice.of(arguments, config=config, checkpoint=checkpoint)
        for config, checkpoint in zip(configs, checkpoints, strict=True)
    ]


def _contenders(choices: list[TrackerChoice], dataset: str) -> "list[Contender]":
    """A tracker for each choice, and for each variant that `--set` sweeps."""
    from pura.evaluation.comparison_rows import Contender
    from pura.naming import is_external, parse_tracker
    from pura.parameter.sweep import variants

    contenders = []
    for choice in choices:
        if is_external(choice.tracker):
            name = Path(choice.config or "").stem
            contenders.append(Contender(choice.spec(dataset), name, name))
            continue
        for variant in variants(choice.experiment, choice.set):
            weights = choice.weights(variant)
            tracker = parse_tracker(choice.tracker, choice.config, None, weights, variant.overrides, choice.module)
            contenders.append(Contender(tracker, variant.name, tracker.name, variant.options))
    if len({contender.name for contender in contenders}) < len(contenders):
        raise PuraError("two configs have one name; name each once, or rename one of the files")
    return contenders if len(contenders) > 1 else [Contender(contenders[0].tracker)]


def _conditions(arguments: argparse.Namespace) -> list[Corruption]:
    """The conditions that the flags name. Without any, they are all four severities and a persistent third."""
    severities = arguments.severities or []
    persistent = arguments.persistent or []
    if not (severities or persistent or arguments.shifts or arguments.missing):
        severities = [0, 1, 2, 3]
        persistent = [3] if arguments.persistent is None else []
    severities = severities or [0]
    modality = arguments.corrupt_modality
    conditions = [Corruption(level, modality=modality) if level else CLEAN for level in severities]
    conditions += [Corruption(level, True, modality) for level in persistent]
    conditions += [Corruption(modality=modality, shift=Shift.parse(text)) for text in arguments.shifts]
    conditions += [Corruption(missing=Missing.parse(text)) for text in arguments.missing]
    return list(dict.fromkeys(conditions))
