"""The benchmarks, by the name that `--dataset_name` gives."""

from pura.data.tree import Entry
from pura.datasets.benchmark import Benchmark
from pura.datasets.custom import Custom
from pura.datasets.gtot import Gtot
from pura.datasets.lasher import Lasher
from pura.datasets.rgbt210 import Rgbt210
from pura.datasets.rgbt234 import Rgbt234
from pura.datasets.vtuav import Vtuav, VtuavLongTerm
from pura.errors import unknown

BENCHMARKS: dict[str, Benchmark] = {
    "gtot": Gtot(),
    "rgbt234": Rgbt234(),
    "rgbt210": Rgbt210(),
    "lasher": Lasher(),
    "vtuav": Vtuav(),
    "vtuav_lt": VtuavLongTerm(),
    "custom": Custom(),
}


def benchmark_named(name: str) -> Benchmark:
    if name.lower() not in BENCHMARKS:
        raise unknown("data set", name, BENCHMARKS)
    return BENCHMARKS[name.lower()]


def benchmark_of(folder: Entry) -> Benchmark | None:
    """The first whose layout fits a folder that holds labels and the frames of at least one modality."""
    return next((one for one in BENCHMARKS.values() if one.holds_training_frames(folder)), None)
