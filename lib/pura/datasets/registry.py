"""The benchmarks, by the name that `--dataset_name` gives."""

from pura.data.tree import Entry, children
from pura.datasets.benchmark import Benchmark
from pura.datasets.gtot import Gtot
from pura.datasets.lasher import Lasher
from pura.datasets.rgbt210 import Rgbt210
from pura.datasets.rgbt234 import Rgbt234
from pura.datasets.vtuav import Vtuav
from pura.errors import unknown

BENCHMARKS: dict[str, Benchmark] = {
    "gtot": Gtot(),
    "rgbt234": Rgbt234(),
    "rgbt210": Rgbt210(),
    "lasher": Lasher(),
    "vtuav": Vtuav(),
}


def benchmark_named(name: str) -> Benchmark:
    if name.lower() not in BENCHMARKS:
        raise unknown("data set", name, BENCHMARKS)
    return BENCHMARKS[name.lower()]


def benchmark_of(folder: Entry) -> Benchmark | None:
    """The first whose layout fits a folder that holds labels and the frames of at least one modality."""
    names = children(folder).keys()
    return next(
        (one for one in BENCHMARKS.values() if names & one.layout.folders and one.layout.label_files(folder)), None
    )
