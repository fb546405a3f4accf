"""The benchmarks, by the name that `--dataset_name` gives."""

from collections.abc import Callable
from typing import TypeVar, overload

from pura.data.tree import Entry
from pura.datasets.benchmark import Benchmark
from pura.datasets.custom import Custom
from pura.datasets.depthtrack import DepthTrack
from pura.datasets.got10k import Got10k, Got10kTest
from pura.datasets.gtot import Gtot
from pura.datasets.lasher import Lasher
from pura.datasets.lasot import Lasot
from pura.datasets.otb import Otb
from pura.datasets.rgbt210 import Rgbt210
from pura.datasets.rgbt234 import Rgbt234
from pura.datasets.trackingnet import TrackingNet
from pura.datasets.uav123 import Uav123
from pura.datasets.visevent import VisEvent
from pura.datasets.vtuav import Vtuav, VtuavLongTerm
from pura.errors import PuraError, check_name_is_free, unknown

Kind = TypeVar("Kind", bound=type[Benchmark])
BENCHMARKS: dict[str, Benchmark] = {
    "gtot": Gtot(),
    "rgbt234": Rgbt234(),
    "rgbt210": Rgbt210(),
    "lasher": Lasher(),
    "vtuav": Vtuav(),
    "vtuav_lt": VtuavLongTerm(),
    "got10k": Got10k(),
    "got10k_test": Got10kTest(),
    "trackingnet": TrackingNet(),
    "lasot": Lasot(),
    "otb": Otb(),
    "uav123": Uav123(),
    "depthtrack": DepthTrack(),
    "visevent": VisEvent(),
    "custom": Custom(),
}


@overload
def register_benchmark(name: str) -> Callable[[Kind], Kind]: ...
@overload
def register_benchmark(name: Kind) -> Kind: ...
def register_benchmark(name: str | Kind) -> Callable[[Kind], Kind] | Kind:
    """A class decorator that makes a `Benchmark` a value of `--dataset_name`: this name, or else its title."""

    def register(kind: Kind) -> Kind:
        if not (isinstance(kind, type) and issubclass(kind, Benchmark) and hasattr(kind, "rule")):
            raise PuraError(f"{name}: a benchmark is a subclass of pura.Benchmark, with a layout and a rule")
        benchmark = kind()
        key = name if isinstance(name, str) else getattr(kind, "title", kind.__name__)
        taken = BENCHMARKS.get(key.lower())
        check_name_is_free(key, kind, type(taken) if taken else None)
        benchmark.title, benchmark.key = vars(kind).get("title", key), key
        BENCHMARKS[key.lower()] = benchmark
        BENCHMARKS["custom"] = BENCHMARKS.pop("custom")  # it fits nearly any folder, so it is tried last
        return kind

    return register if isinstance(name, str) else register(name)


def benchmark_named(name: str) -> Benchmark:
    if name.lower() not in BENCHMARKS:
        raise unknown("data set", name, BENCHMARKS)
    return BENCHMARKS[name.lower()]


def benchmark_of(folder: Entry) -> Benchmark | None:
    """The first whose layout fits a folder that holds labels and the frames of at least one modality."""
    return next((one for one in BENCHMARKS.values() if one.holds_training_frames(folder)), None)
