"""The time inside `track`: our trackers on one stream, in each runtime, against NanoTrack v2 in OpenCV."""

import argparse
import statistics
import time
from collections import Counter
from pathlib import Path

import cv2
import numpy as np

import pura
from pura.data.locate import open_data
from pura.experiments.test_sets import open_benchmark
from pura.tracker.tracker import Tracker

ROUNDS, FRAMES = 3, 20


def ours(tracker: Tracker, frames: list[np.ndarray], box: np.ndarray) -> float:
    tracker.initialize(frames[0], {"init_bbox": box})
    began = time.perf_counter()
    for frame in frames[1:]:
        tracker.track(frame)
    return time.perf_counter() - began


def rival(files: list[str], images: list[np.ndarray], box: np.ndarray) -> float:
    settings = cv2.TrackerNano.Params()
    settings.backbone, settings.neckhead = files
    tracker = cv2.TrackerNano.create(settings)
    first, *rest = (cv2.cvtColor(image, cv2.COLOR_RGB2BGR) for image in images)
    tracker.init(first, box.round().astype(int).tolist())
    began = time.perf_counter()
    for image in rest:
        tracker.update(image)
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", required=True)
    parser.add_argument("--dataset_name", nargs="+", default=["rgbt234", "gtot"])
    parser.add_argument("--nanotrack", nargs=2, required=True, metavar=("BACKBONE", "HEAD"), help="its ONNX files")
    parser.add_argument("--configs", nargs="+", default=["small"])
    parser.add_argument("--exports", nargs="+", default=[], type=Path, help="folders that pura onnx wrote")
    arguments = parser.parse_args()
    trackers = {folder.name: pura.load_onnx_tracker(folder) for folder in arguments.exports}
    for name in arguments.configs:
        trackers[f"{name} in torch"] = pura.load_tracker(name, device="cpu")
        trackers[f"{name} with fast_backbone"] = pura.load_tracker(
            name, device="cpu", overrides=["test.fast_backbone=true"]
        )
    total: Counter[str] = Counter()
    sets = (open_benchmark(open_data(arguments.data_dir, name), name)[0] for name in arguments.dataset_name)
    for sequence in (one.shortened(FRAMES) for found in sets for one in found):
        images = [frame[..., :3].copy() for frame in sequence.frames()]
        box = sequence.labels.boxes[0, 0]
        frames = [pura.join_modalities(image, None) for image in images]
        rounds = [
            {"NanoTrack": rival(arguments.nanotrack, images, box)}
            | {name: ours(one, frames, box) for name, one in trackers.items()}
            for _ in range(ROUNDS)
        ]
        total.update({name: statistics.median(taken[name] for taken in rounds) for name in rounds[0]})
        total["frames"] += len(frames) - 1
    for name in ("NanoTrack", *trackers):
        print(
            f"{name}: {total['frames'] / total[name]:.1f} frames/s, {total['NanoTrack'] / total[name]:.2f} x NanoTrack"
        )


if __name__ == "__main__":
    main()
