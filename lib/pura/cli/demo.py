"""`pura demo`"""

import argparse
from pathlib import Path

from pura.files import one_writer


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--results_dir", type=Path, default=Path("output/demo"), help="default: %(default)s")


def run(arguments: argparse.Namespace) -> None:
    from pura.experiments.demo import run_demo

    with one_writer(arguments.results_dir):
        table = run_demo(arguments.results_dir)
    print(f"{table.text()}\nresult files, tracking.mp4 and tracking.png in {arguments.results_dir}")
