"""`pura show`"""

import argparse
from pathlib import Path

from pura.cli import flags
from pura.cli.common import add_data_dir, at_least
from pura.data.layouts import sequence_named
from pura.data.locate import open_data
from pura.datasets.ground_truth import GroundTruth
from pura.datasets.registry import benchmark_named
from pura.report.drawing import write_strip, write_video
from pura.scoring.analysis import tracker_titles
from pura.scoring.results import load_results


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("results_dir", type=Path, nargs="*", help="folders with one result file a sequence")
    flags.add_dataset(parser)
    add_data_dir(parser)
    parser.add_argument("--sequence", required=True, metavar="NAME")
    parser.add_argument(
        "--frames", type=at_least(1), nargs="+", help="those of the strip, from 1 (default: six, spread)"
    )
    parser.add_argument("--output_dir", type=Path, default=Path("output/pictures"), help="default: %(default)s")
    parser.add_argument("--prefix", help="the file prefix, where a folder holds several trackers")
    flags.add_corruption(parser)


def run(arguments: argparse.Namespace) -> None:
    dataset, corruption = arguments.dataset_name, flags.corruption_of(arguments)
    folders = benchmark_named(dataset).folders(open_data(arguments.data_dir, dataset))
    name = sequence_named(arguments.sequence, list(folders))
    sequence = benchmark_named(dataset).open(folders[name])
    truth = GroundTruth(dataset, {name: sequence.labels}, {})
    titles = tracker_titles(arguments.results_dir, dataset)
    trackers = {title: load_results(folder, truth, arguments.prefix).boxes[name] for folder, title in titles.items()}
    strip, video = (arguments.output_dir / f"{name}.{suffix}" for suffix in ("png", "mp4"))
    write_strip(sequence, trackers, strip, arguments.frames, corruption)
    write_video(sequence, trackers, video, corruption)
    print(f"wrote {strip} and {video}")
