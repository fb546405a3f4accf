"""The benchmarks' label and attribute files that come with the `rgbt` package."""

import importlib.util
from pathlib import Path

from pura.errors import PuraError
from pura.media.tables import read_numbers
from pura.media.tree import Entry


def rgbt_files() -> Path:
    """Found without the package's slow import."""
    spec = importlib.util.find_spec("rgbt")
    if spec is None or spec.origin is None:
        raise PuraError("the benchmarks' labels come from the rgbt package; install it, or give --data_dir")
    return Path(spec.origin).parent / "gt_file"


def flagged(path: Entry, order: list[str]) -> set[str]:
    flags = read_numbers(path)
    if len(flags) != len(order):
        raise PuraError(f"{path}: {len(flags)} flags where {len(order)} belong; copy it from the toolkit again")
    return {name for name, flag in zip(order, flags, strict=True) if flag}
