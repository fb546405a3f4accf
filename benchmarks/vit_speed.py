"""`vitb_256` with PURA against the plain baseline, decoding included. The weights are random."""

import argparse
import copy
import functools
import tempfile
from pathlib import Path

import numpy as np
import torch
from plain import PlainEngine
from timing import seconds_each

from pura.config import load_config
from pura.datasets.registry import BENCHMARKS
from pura.datasets.sequence import Sequence, open_sequence
from pura.datasets.synthetic import write_sequence
from pura.devices import choose_device
from pura.engine.preparation import prepare
from pura.engine.scheduler import Slot
from pura.engine.torch_engine import TorchEngine
from pura.media.prefetch import prefetch
from pura.models.network import Network
from pura.tracker.target import Target
from pura.tracker.tracker import Tracker
from pura.tta.syntax import parse_method


def track(tracker: Tracker, sequence: Sequence, ahead: bool) -> np.ndarray:
    frames = (sequence.frame(index) for index in range(len(sequence)))
    frames = prefetch(frames) if ahead else frames
    tracker.initialize(next(frames), {"init_bbox": sequence.labels.boxes[0, 0]})
    return np.array([tracker.track(frame)["target_bbox"] for frame in frames])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=6, help="a round; on a GPU, use several hundred")
    parser.add_argument("--set", nargs="+", default=[], help="such as test.precision=bfloat16 test.cuda_graph=true")
    arguments = parser.parse_args()
    config = load_config("vitb_256", arguments.set)
    device = choose_device(None)
    torch.manual_seed(0)
    network = Network(config.model)
    trackers = {
        "baseline": Tracker(Target(Slot(PlainEngine(copy.deepcopy(network), device), 0), config.model, config.test))
    }
    for method in ("pura", "none"):
        engine = TorchEngine(
            prepare(copy.deepcopy(network), config.test, parse_method(method), device, seed=0),
            is_static=config.test.cuda_graph,
        )
        trackers[method] = Tracker(Target(Slot(engine, 0), config.model, config.test))
    with tempfile.TemporaryDirectory() as folder:
        write_sequence(Path(folder), arguments.frames + 1)
        sequence = open_sequence(Path(folder), BENCHMARKS["rgbt234"].layout)
        runs = {
            name: functools.partial(track, tracker, sequence, name != "baseline") for name, tracker in trackers.items()
        }
        gap = np.abs(runs["baseline"]() - runs["pura"]()).max()
        seconds = seconds_each(runs, rounds=3, warm_up=0)
    for name, taken in seconds.items():
        print(f"{name}: {1000 * taken / arguments.frames:.1f} ms a frame")
    print(f"on {device}, ours runs at {seconds['baseline'] / seconds['pura']:.2f} x the baseline")
    print(f"adaptation is {1 - seconds['none'] / seconds['pura']:.1%} of the frame")
    print(f"the boxes differ by at most {gap:.4f} px")


if __name__ == "__main__":
    main()
