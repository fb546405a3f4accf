"""`pura check`"""

import argparse

from tqdm import tqdm

from pura.cli import flags
from pura.cli.common import add_data_dir
from pura.datasets.locate import open_data
from pura.datasets.registry import BENCHMARKS
from pura.errors import PuraError
from pura.evaluation.check import find_problems


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_dataset(parser)
    add_data_dir(parser)
    parser.add_argument("--split", choices=["test", "train"], default="test")
    parser.add_argument("--quick", action="store_true", help="read each image's header, without decoding it")


def run(arguments: argparse.Namespace) -> None:
    dataset = arguments.dataset_name
    folders = list(BENCHMARKS.named(dataset).folders(open_data(arguments.data_dir, dataset), arguments.split).values())
    count = 0
    for problem in find_problems(folders, BENCHMARKS.named(dataset), arguments.split == "train", not arguments.quick):
        tqdm.write(problem)
        count += 1
    if count:
        raise PuraError(f"{count} problem{'s' * (count > 1)} found; each line above names its fix")
    print(f"{len(folders)} sequence{'s' * (len(folders) > 1)}, no problems")
