"""`pura test`"""

import argparse
from pathlib import Path

from pura.cli import flags
from pura.cli.common import add_data_dir, at_least
from pura.errors import PuraError
from pura.experiments.tracker_specs import OwnTracker, TrackerSpec
from pura.files import one_writer


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tracker", nargs="?", default="pura", help="pura, or your own class as package.module:Class")
    parser.add_argument("config", nargs="?", help="small (default), vitb_256 or a YAML file; or your class's argument")
    flags.add_dataset(parser)
    add_data_dir(parser)
    parser.add_argument("--results_dir", type=Path, help="default: a folder under output/test/tracking_results")
    parser.add_argument("--sequence", nargs="+", action="extend", metavar="NAME", help="only these")
    parser.add_argument("--runid", type=at_least(0), help="a number to add to the default folder's name")
    flags.add_tracker(parser)
    flags.add_module(parser)
    parser.add_argument(
        "--jitter", type=at_least(0), default=0, metavar="N", help="move the first box a little, by draw N"
    )
    flags.add_onnx(parser)
    flags.add_corruption(parser)
    flags.add_workers(parser)


def run(arguments: argparse.Namespace) -> None:
    from pura.data.locate import open_data
    from pura.experiments.run import Run, RunFolder
    from pura.experiments.test_sets import failure_summary, open_benchmark, warn_if_trained_on
    from pura.experiments.workers import Job, run_jobs

    dataset, corruption, tracker = arguments.dataset_name, flags.corruption_of(arguments), _tracker_spec(arguments)
    root = open_data(arguments.data_dir, dataset, arguments.use_lmdb)
    sequences, failed = open_benchmark(root, dataset, arguments.sequence)
    if isinstance(tracker, OwnTracker):
        warn_if_trained_on(tracker.params.checkpoint, sequences)
    described = Run(tracker, dataset, corruption, arguments.seed, arguments.jitter)
    folder = RunFolder(arguments.results_dir or described.default_folder(arguments.runid), described)
    with one_writer(folder.path):
        failed += run_jobs(
            [Job(folder, one) for one in sequences], arguments.overwrite, arguments.threads, arguments.num_gpus
        )
    if failed:
        raise PuraError(failure_summary(failed))
    print(f"results in {folder.path}")


def _tracker_spec(arguments: argparse.Namespace) -> TrackerSpec:
    name = arguments.tracker
    is_class = ("." in name or ":" in name) and not name.lower().endswith((".yaml", ".yml"))
    if is_class:
        flags.refuse(arguments, ("onnx",), "your own tracker; leave it out")
        return flags.foreign_tracker_of(arguments, arguments.tta or "none", arguments.dataset_name)
    if name.lower() != "pura":
        if arguments.config:
            raise PuraError(f"unknown tracker {name!r}; use pura, or name your own class as package.module:Class")
        arguments.config = name
    flags.refuse(arguments, ("module",), "our tracker; leave it out")
    return flags.tracker_spec_of(arguments)
