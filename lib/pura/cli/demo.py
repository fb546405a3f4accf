"""`pura demo`"""

import argparse
from pathlib import Path

from pura.files import one_writer


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--results_dir", type=Path, default=Path("output/demo"), help="default: %(default)s")


def run(arguments: argparse.Namespace) -> None:
    from pura.evaluation.demo import run_demo

    with one_writer(arguments.results_dir):
        tables = run_demo(arguments.results_dir)
    print("\n\n".join(table.text() for table in tables))
    print(f"result files, tracking.mp4, tracking.png and dark/tracking.png in {arguments.results_dir}")
