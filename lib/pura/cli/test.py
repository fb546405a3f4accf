"""`pura test`"""

import argparse
from pathlib import Path

from pura.cli import flags, tracker_flags
from pura.cli.common import add_data_dir, at_least
from pura.cli.tracker_flags import TrackerChoice
from pura.local_paths import save_folder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tracker", nargs="?", default="pura", help="pura, or your own class as package.module:Class")
    parser.add_argument("config", nargs="?", help=f"{tracker_flags.CONFIGS}; or your class's argument")
    flags.add_dataset(parser)
    add_data_dir(parser)
    parser.add_argument("--results_dir", type=Path, help="default: a folder under output/test/tracking_results")
    flags.add_sequences(parser)
    parser.add_argument("--runid", type=at_least(0), help="a number to add to the default folder's name")
    tracker_flags.add_changes(parser)
    tracker_flags.add_trained(parser)
    tracker_flags.add_module(parser)
    parser.add_argument(
        "--jitter", type=at_least(0), default=0, metavar="N", help="move the first box a little, by draw N"
    )
    tracker_flags.add_onnx(parser)
    flags.add_corruption(parser)
    flags.add_workers(parser)


def run(arguments: argparse.Namespace) -> None:
    from pura.evaluation.benchmark_run import Destination, run_benchmark
    from pura.evaluation.run import Run
    from pura.evaluation.test_sets import DataSelection

    corruption = flags.corruption_of(arguments)
    choice = TrackerChoice.of(arguments)
    tracker = choice.spec(arguments.dataset_name)
    data = DataSelection(arguments.data_dir, arguments.use_lmdb, arguments.sequence)
    asked = Run(tracker, arguments.dataset_name, corruption, arguments.seed, arguments.jitter, arguments.max_frames)
    destination = Destination(arguments.results_dir, save_folder(choice.save_dir), choice.epoch_suffix, arguments.runid)
    folder = run_benchmark(asked, data, flags.execution_of(arguments), destination, arguments.continual)
    print(f"results in {folder}")
