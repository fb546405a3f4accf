"""`pura export`"""

import argparse
from pathlib import Path

from pura.cli import flags
from pura.cli.common import add_data_dir
from pura.datasets.ground_truth import load_ground_truth
from pura.scoring.analysis import tracker_name
from pura.scoring.export import export_results, submission_of, toolkit_scores
from pura.scoring.results import load_results


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("results_dir", type=Path, help="a folder with one result file a sequence")
    flags.add_dataset(parser)
    add_data_dir(parser, default="the labels in the rgbt package")
    parser.add_argument(
        "--output_dir", type=Path, default=Path("output/export"), help="the toolkit's root (default: %(default)s)"
    )
    parser.add_argument("--tracker_name", help="the name in the toolkit (default: the folder's)")
    parser.add_argument("--prefix", help="the file prefix, where the folder holds several trackers")
    parser.add_argument("--allow_partial", action="store_true", help="export what is there, and say what is not")


def run(arguments: argparse.Namespace) -> None:
    truth = load_ground_truth(arguments.dataset_name, arguments.data_dir)
    results = load_results(arguments.results_dir, truth, arguments.prefix, arguments.allow_partial)
    name = arguments.tracker_name or tracker_name(arguments.results_dir, truth.dataset)
    folder = export_results(results, truth, name, arguments.output_dir)
    print(f"{len(results.boxes)} files in {folder}" + (f" (PARTIAL: {results.gaps})" if results.gaps else ""))
    if truth.benchmark.submits_zip:
        print(f"for the server: {submission_of(folder)}")
    if truth.benchmark.toolkit_corners:
        print(f"the toolkit rounds the corners, and will print {toolkit_scores(folder, truth, name)}")
