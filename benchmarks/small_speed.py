"""`small` with PURA, on torch and on ONNX Runtime, against OpenCV's CSRT: the time inside `track`."""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

import pura
from pura.data.locate import open_data
from pura.data.sequence import Sequence
from pura.deploy.export import export_tracker
from pura.experiments.test_sets import open_benchmark
from pura.parameter.pura import parameters
from pura.tracker.loop import Tracker

ROUNDS = 5


def ours(tracker: Tracker, frames: list[np.ndarray], box: np.ndarray) -> float:
    tracker.initialize(frames[0], {"init_bbox": box})
    began = time.perf_counter()
    for frame in frames[1:]:
        tracker.track(frame)
    return time.perf_counter() - began


def csrt(python: str, sequence: Sequence, box: np.ndarray) -> float:
    job = {"frames": [str(sequence.paths(index)[0]) for index in range(len(sequence))], "box": box.tolist()}
    script = Path(__file__).with_name("csrt.py")
    return float(subprocess.check_output([python, script], input=json.dumps(job), text=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", required=True)
    parser.add_argument("--dataset_name", nargs="+", default=["rgbt234", "gtot"])
    parser.add_argument("--csrt_python", required=True, help="the Python that has opencv-contrib-python-headless")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        export_tracker(parameters("small", tta="pura"), Path(folder))
        trackers = {"torch": pura.load_tracker("small", "pura", device="cpu"), "ONNX": pura.load_onnx_tracker(folder)}
    total: Counter[str] = Counter()
    for dataset in arguments.dataset_name:
        for sequence in open_benchmark(open_data(arguments.data_dir, dataset), dataset)[0]:
            frames, box = [sequence.frame(index) for index in range(len(sequence))], sequence.labels.boxes[0, 0]
            rounds = [
                {name: ours(tracker, frames, box) for name, tracker in trackers.items()}
                | {"CSRT": csrt(arguments.csrt_python, sequence, box)}
                for _ in range(ROUNDS)
            ]
            seconds = {name: statistics.median(taken[name] for taken in rounds) for name in rounds[0]}
            print(sequence.name, {name: round((len(frames) - 1) / taken, 1) for name, taken in seconds.items()})
            total.update(seconds | {"frames": len(frames) - 1})
    for name in ("CSRT", *trackers):
        print(f"{name}: {total['frames'] / total[name]:.1f} frames/s, {total['CSRT'] / total[name]:.2f} x CSRT")


if __name__ == "__main__":
    main()
