"""The benchmarks, by the name that `--dataset_name` gives."""

import re
from collections.abc import Callable
from typing import TypeVar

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
from pura.errors import PuraError, unknown
from pura.media.tree import Entry
from pura.registry import Registry

Kind = TypeVar("Kind", bound=type[Benchmark])
BENCHMARKS = Registry[Benchmark](
    "data set",
    {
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
    },
    code_of=type,
)
_OTHER_NAMES = {"uav": "uav123", "otb100": "otb", "otb2015": "otb", "got10kval": "got10k", "vtuavst": "vtuav"}


def register_benchmark(name: str) -> Callable[[Kind], Kind]:
    """Returns a class decorator that makes a `Benchmark` a value of `--dataset_name`."""
    if not isinstance(name, str):
        raise PuraError('register_benchmark takes a name; write @pura.register_benchmark("name")')

    def register(kind: Kind) -> Kind:
        if not (isinstance(kind, type) and issubclass(kind, Benchmark) and hasattr(kind, "rule")):
            raise PuraError(f"{name}: a benchmark is a subclass of pura.Benchmark, with a layout and a rule")
        benchmark = kind()
        benchmark.title = vars(kind).get("title", name)
        benchmark.key = name
        BENCHMARKS.add(name, benchmark)
        BENCHMARKS["custom"] = BENCHMARKS.pop("custom")  # it fits nearly any folder, so it is tried last
        return kind

    return register


def canonical_name(typed: str, split: str = "test") -> str:
    """A benchmark's name here, from one that other code bases use, such as `LasHeR_test` or `GOT-10k`.

    The name may end in that of `split`. Raises `PuraError` for an unknown one.
    """
    if typed.lower() in BENCHMARKS:
        return typed.lower()
    known = _OTHER_NAMES | {_letters_and_digits(name): name for name in BENCHMARKS}
    whole = _letters_and_digits(typed)
    without_split = re.sub(f"{split}(ing)?(set)?$", "", whole)
    for spelling in (whole, without_split):
        if spelling in known:
            return known[spelling]
    raise unknown("data set", typed, BENCHMARKS)


def _letters_and_digits(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def benchmark_of(folder: Entry) -> Benchmark | None:
    """The first whose layout fits a folder that holds labels and the frames of at least one modality."""
    return next((benchmark for benchmark in BENCHMARKS.values() if benchmark.holds_training_frames(folder)), None)
