"""`pura pack`"""

import argparse
from pathlib import Path

from pura.cli.common import add_data_dir
from pura.datasets.locate import data_folder
from pura.media.packed import default_database, pack


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_dir(parser)
    parser.add_argument("--output", type=Path, help="default: beside the data, where --use_lmdb 1 looks for it")


def run(arguments: argparse.Namespace) -> None:
    folder = data_folder(arguments.data_dir)
    database = arguments.output or default_database(folder)
    print(f"{pack(folder, database)} files added to {database}")
