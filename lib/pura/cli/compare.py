"""`pura compare`"""

import argparse
import os
from pathlib import Path

from pura.cli import flags
from pura.cli.common import add_data_dir, add_overrides, at_least
from pura.data.corruption import CLEAN, Corruption
from pura.data.shifts import Shift
from pura.datasets.registry import BENCHMARKS
from pura.errors import PuraError

_METHODS = [
    "none",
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
    parser.add_argument("--tracker", default="pura", help="pura, or your own as package.module:Class")
    parser.add_argument("--config", help="small (default), vitb_256 or a YAML file; or your own tracker's argument")
    flags.add_module(parser)
    parser.add_argument("--dataset_name", type=str.lower, choices=list(BENCHMARKS), nargs="+", required=True)
    add_data_dir(parser)
    parser.add_argument("--results_dir", type=Path, default=Path("output/compare"), help="default: %(default)s")
    parser.add_argument("--methods", nargs="+", default=_METHODS, help=f"each {flags.METHOD_SYNTAX} (default: all)")
    parser.add_argument("--severities", type=int, choices=range(4), nargs="+", help="default: all; with --shifts, 0")
    parser.add_argument(
        "--persistent",
        type=int,
        choices=range(1, 4),
        nargs="*",
        help="severities of one draw a sequence (default: 3; with --shifts, none)",
    )
    flags.add_corrupted_modality(parser)
    parser.add_argument("--shifts", nargs="+", default=[], metavar=flags.SHIFT_SYNTAX, help="camera faults")
    parser.add_argument("--seeds", type=flags.seed, nargs="+", help="default: 0 1 2; with --shifts, 0")
    parser.add_argument(
        "--repeats", type=at_least(1), default=1, help="runs to average, all but one from a jittered first box"
    )
    parser.add_argument("--max_frames", type=at_least(2), metavar="N", help="only the start of each sequence")
    parser.add_argument("--checkpoint", type=Path, help="ours, or a published .pth.tar (default: the config's)")
    add_overrides(parser)
    flags.add_workers(parser)


def run(arguments: argparse.Namespace) -> None:
    conditions = _conditions(arguments)

    from pura.data.locate import open_data
    from pura.experiments.comparison import Comparison
    from pura.experiments.comparison_report import write_comparison
    from pura.experiments.test_sets import TestSet, failure_summary, warn_if_trained_on
    from pura.experiments.tracker_specs import ForeignTracker, OwnTracker
    from pura.experiments.workers import run_jobs
    from pura.files import one_writer
    from pura.parameter.pura import parameters
    from pura.tta.spec import parse_method

    tracker: OwnTracker | ForeignTracker
    if arguments.tracker.lower() == "pura":
        flags.refuse(arguments, ("module",), "our tracker; leave it out")
        tracker = OwnTracker(parameters(arguments.config or "small", arguments.checkpoint, overrides=arguments.set))
    else:
        tracker = flags.foreign_tracker_of(arguments, "none", arguments.dataset_name[0])
    methods = list({spec.label: spec for spec in map(parse_method, arguments.methods)}.values())
    names = dict.fromkeys(arguments.dataset_name)
    benchmarks = [
        TestSet.open(open_data(arguments.data_dir, name, arguments.use_lmdb), name, arguments.max_frames)
        for name in names
    ]
    if isinstance(tracker, OwnTracker):
        warn_if_trained_on(tracker.params.checkpoint, [one for among in benchmarks for one in among.sequences])
    seeds = list(dict.fromkeys(arguments.seeds or ([0] if arguments.shifts else [0, 1, 2])))
    comparison = Comparison(tracker, methods, benchmarks, conditions, seeds, arguments.results_dir, arguments.repeats)
    with one_writer(comparison.folder):
        if failed := run_jobs(comparison.jobs(), arguments.overwrite, arguments.threads, arguments.num_gpus):
            raise PuraError(failure_summary(failed))
        if int(os.environ.get("RANK", 0)):  # the first process writes the report
            return
        tables, page = write_comparison(comparison, "cpu" if arguments.num_gpus == 0 else None)
    print("\n\n".join(table.text() for table in tables), f"report in {page}", sep="\n")


def _conditions(arguments: argparse.Namespace) -> list[Corruption]:
    severities = arguments.severities or ([0] if arguments.shifts else [0, 1, 2, 3])
    persistent = ([] if arguments.shifts else [3]) if arguments.persistent is None else arguments.persistent
    modality = arguments.corrupt_modality
    conditions = [Corruption(level, modality=modality) if level else CLEAN for level in severities]
    conditions += [Corruption(level, True, modality) for level in persistent]
    conditions += [Corruption(modality=modality, shift=Shift.parse(text)) for text in arguments.shifts]
    return list(dict.fromkeys(conditions))
