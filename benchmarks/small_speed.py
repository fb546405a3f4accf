"""The time inside `track`: our trackers on one stream and on two, against NanoTrack v2 in OpenCV on one.

The manual's figures: --data_dir DIR --nanotrack BACKBONE.onnx HEAD.onnx --threads 1 --frames 30 --configs tiny small
vitt base --exports EXPORTED... DIR holds the three RGB-T sequences of the tests.
"""

import argparse
import functools
import statistics
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import torch
from tabulate import tabulate

import pura
from pura.datasets.locate import open_data
from pura.datasets.sequence import Sequence
from pura.evaluation.test_sets import open_benchmark
from pura.tracker.tracker import Tracker

ROUNDS = 3
RIVAL = "NanoTrack v2", 1


def seconds_of_ours(tracker: Tracker, frames: list[np.ndarray], box: np.ndarray) -> float:
    tracker.initialize(frames[0], {"init_bbox": box})
    began = time.perf_counter()
    for frame in frames[1:]:
        tracker.track(frame)
    return time.perf_counter() - began


def seconds_of_rival(files: list[str], images: list[np.ndarray], box: np.ndarray) -> float:
    settings = cv2.TrackerNano.Params()
    settings.backbone, settings.neckhead = files
    tracker = cv2.TrackerNano.create(settings)
    first, *rest = (cv2.cvtColor(image, cv2.COLOR_RGB2BGR) for image in images)
    tracker.init(first, box.round().astype(int).tolist())
    began = time.perf_counter()
    for image in rest:
        tracker.update(image)
    return time.perf_counter() - began


def seconds_on(sequence: Sequence, trackers: dict[str, Tracker], nanotrack: list[str]) -> dict[tuple[str, int], float]:
    """The median seconds of each tracker with each number of streams. They take turns."""
    pairs = list(sequence.frames())
    images = [frame[..., :3].copy() for frame in pairs]
    visible_only = [pura.join_modalities(image, None) for image in images]
    box = sequence.labels.boxes[0, 0]
    runs: dict[tuple[str, int], Callable[[], float]] = {
        RIVAL: functools.partial(seconds_of_rival, nanotrack, images, box)
    }
    for name, tracker in trackers.items():
        runs[name, 1] = functools.partial(seconds_of_ours, tracker, visible_only, box)
        runs[name, 2] = functools.partial(seconds_of_ours, tracker, pairs, box)
    rounds = [{key: run() for key, run in runs.items()} for _ in range(ROUNDS)]
    return {key: statistics.median(seconds[key] for seconds in rounds) for key in runs}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", required=True)
    parser.add_argument("--dataset_name", nargs="+", default=["rgbt234", "gtot"])
    parser.add_argument("--nanotrack", nargs=2, required=True, metavar=("BACKBONE", "HEAD"), help="its ONNX files")
    parser.add_argument("--configs", nargs="*", default=["small"])
    parser.add_argument("--set", nargs="+", default=[], help="for every config, such as test.fast_backbone=true")
    parser.add_argument("--exports", nargs="+", default=[], type=Path, help="folders that pura onnx wrote")
    parser.add_argument("--frames", type=int, default=40, help="of each sequence")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads(), help="for every runtime")
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    cv2.setNumThreads(arguments.threads)
    trackers = {folder.name: pura.load_onnx_tracker(folder, arguments.threads) for folder in arguments.exports}
    for name in arguments.configs:
        trackers[f"{name} in torch"] = pura.load_tracker(name, device="cpu", overrides=arguments.set)

    seconds: Counter[tuple[str, int]] = Counter()
    frames = 0
    for dataset in arguments.dataset_name:
        for whole in open_benchmark(open_data(arguments.data_dir, dataset), dataset)[0]:
            sequence = whole.shortened(arguments.frames)
            seconds.update(seconds_on(sequence, trackers, arguments.nanotrack))
            frames += len(sequence) - 1
    print(f"NanoTrack v2: {frames / seconds[RIVAL]:.0f} frames/s. The rates as multiples of that:")
    rows = [[name, *(seconds[RIVAL] / seconds[name, streams] for streams in (1, 2))] for name in trackers]
    print(tabulate(rows, ["tracker", "one stream", "two streams"], "github", ".2f"))


if __name__ == "__main__":
    main()
