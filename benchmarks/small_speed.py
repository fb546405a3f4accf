"""The time inside `track`: `small` on two streams against CSRT, and on one against NanoTrack v2, both in OpenCV."""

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
from pura.tracker.tracker import Tracker

ROUNDS, FRAMES = 3, 120


def ours(tracker: Tracker, frames: list[np.ndarray], box: np.ndarray) -> float:
    tracker.initialize(frames[0], {"init_bbox": box})
    began = time.perf_counter()
    for frame in frames[1:]:
        tracker.track(frame)
    return time.perf_counter() - began


def rival(python: str, sequence: Sequence, nanotrack: list[str] | None) -> float:
    frames = [str(sequence.paths(index)[0]) for index in range(len(sequence))]
    job = {"frames": frames, "box": sequence.labels.boxes[0, 0].tolist(), "nanotrack": nanotrack}
    script = Path(__file__).with_name("opencv_rival.py")
    return float(subprocess.check_output([python, script], input=json.dumps(job), text=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", required=True)
    parser.add_argument("--dataset_name", nargs="+", default=["rgbt234", "gtot"])
    parser.add_argument("--opencv_python", required=True, help="the Python that has opencv-contrib-python-headless")
    parser.add_argument("--nanotrack", nargs=2, required=True, metavar=("BACKBONE", "HEAD"), help="its ONNX files")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        export_tracker(parameters("small"), Path(folder))
        trackers = {"torch": pura.load_tracker("small", device="cpu"), "ONNX": pura.load_onnx_tracker(folder)}
    sets = (open_benchmark(open_data(arguments.data_dir, name), name)[0] for name in arguments.dataset_name)
    sequences = [sequence.shortened(FRAMES) for found in sets for sequence in found]
    for other, nanotrack in (("CSRT", None), ("NanoTrack", arguments.nanotrack)):
        total: Counter[str] = Counter()
        for sequence in sequences:
            frames = [
                pura.join_modalities(one[..., :3].copy(), None) if nanotrack else one for one in sequence.frames()
            ]
            rounds = [
                {name: ours(tracker, frames, sequence.labels.boxes[0, 0]) for name, tracker in trackers.items()}
                | {other: rival(arguments.opencv_python, sequence, nanotrack)}
                for _ in range(ROUNDS)
            ]
            total.update({name: statistics.median(taken[name] for taken in rounds) for name in rounds[0]})
            total["frames"] += len(frames) - 1
        for name in (other, *trackers):
            print(f"{name}: {total['frames'] / total[name]:.1f} frames/s, {total[other] / total[name]:.2f} x {other}")


if __name__ == "__main__":
    main()
