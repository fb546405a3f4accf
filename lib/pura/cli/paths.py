"""`pura paths`"""

import argparse
from pathlib import Path

from pura.datasets.registry import canonical_name
from pura.errors import PuraError
from pura.local_paths import FILE_NAME, LocalPaths, read_local_paths, write_local_paths


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--workspace_dir", type=Path, default=Path(), help=f"where to write {FILE_NAME} (default: here)"
    )
    parser.add_argument("--data_dir", type=Path, help="the folder that holds a folder for each data set")
    parser.add_argument("--save_dir", type=Path, help="the root of checkpoints, logs and results")
    parser.add_argument(
        "--datasets", nargs="+", action="extend", default=[], metavar="NAME=DIR", help="those that lie elsewhere"
    )


def run(arguments: argparse.Namespace) -> None:
    file = arguments.workspace_dir / FILE_NAME
    paths = read_local_paths(file) if file.is_file() else LocalPaths()
    if arguments.data_dir:
        paths.data_dir = _absolute(arguments.data_dir)
    if arguments.save_dir:
        paths.save_dir = _absolute(arguments.save_dir)
    for typed in arguments.datasets:
        name, _, folder = typed.partition("=")
        if not folder:
            raise PuraError(f"--datasets {typed}: write a data set's name and its folder, as lasher=/data/LasHeR")
        family = canonical_name(name).partition("_")[0]  # a benchmark's parts lie in one folder
        paths.datasets[family] = _absolute(Path(folder))
    write_local_paths(file, paths)
    print(f"wrote {file}; commands in that folder and below it now use these paths")


def _absolute(folder: Path) -> str:
    return str(folder.expanduser().absolute())
