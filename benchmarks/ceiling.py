"""The rate of one `pura test` worker whose network takes no time: the most that it can feed to a GPU."""

import argparse
import resource
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pura.datasets.locate import open_data
from pura.engine.requests import Estimate, Search
from pura.engine.torch_engine import TorchEngine
from pura.evaluation.run import Run
from pura.evaluation.run_folder import RunFolder
from pura.evaluation.test_sets import open_benchmark
from pura.evaluation.worker import Job, Task, Worker
from pura.parameter.pura import parameters
from pura.tracker.own import OwnTracker


class IdleEngine(TorchEngine):
    """Answers at once that the target is where it was, at the same size."""

    def start(self, start: object) -> None:
        pass

    def set_online(self, update: object) -> None:
        pass

    def locate(self, searches: Sequence[Search]) -> list[Estimate]:
        side = 1 / self.network.config.search_factor
        return [Estimate(np.array([0.5, 0.5, side, side]), 1, np.ones(len(search.streams))) for search in searches]


class IdleTracker(OwnTracker):
    def build_engine(self, device: str | None = None, seed: int = 0, slots: int = 1) -> TorchEngine:
        engine = super().build_engine(device, seed, slots)
        engine.__class__ = IdleEngine
        return engine


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir")
    parser.add_argument("--dataset_name", default="custom")
    parser.add_argument("--config", default="small")
    parser.add_argument("--batch", type=int, default=16)
    arguments = parser.parse_args()
    sequences, _ = open_benchmark(open_data(arguments.data_dir, arguments.dataset_name), arguments.dataset_name)
    run = Run(IdleTracker(parameters(arguments.config)), arguments.dataset_name)
    worker = Worker("cpu", arguments.batch)
    worker.targets(run)
    with tempfile.TemporaryDirectory() as scratch:
        folder = RunFolder(Path(scratch), run)
        folder.claim(sequences, False, "cpu", arguments.batch)
        began = time.perf_counter()
        processor_began = time.process_time()
        for name, reason in worker.work([Task([Job(folder, sequence)], None) for sequence in sequences], worker.batch):
            raise SystemExit(f"{name}: {reason}")
        seconds = time.perf_counter() - began
        processor_seconds = time.process_time() - processor_began
    frames = sum(map(len, sequences))
    print(f"{frames / seconds:.0f} frames/s; {frames / processor_seconds:.0f} for each second of a core")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")


if __name__ == "__main__":
    main()
