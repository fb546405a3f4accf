"""Measures the deviations of the motion model in `tracker/motion.py` on labelled clips, in target sizes."""

import argparse
from collections import defaultdict

import numpy as np

import pura
from pura.datasets.layouts import has_target
from pura.datasets.locate import open_data
from pura.datasets.sequence import Sequence
from pura.evaluation.test_sets import open_benchmark
from pura.progress import progress
from pura.tracker.camera_motion import CameraMotion
from pura.tracker.crops import center_of, overlap_of
from pura.tracker.flow import Flow
from pura.tracker.tracker import Tracker

FRAMES = 60


def add_errors(errors: dict[str, list[np.ndarray]], sequence: Sequence, tracker: Tracker) -> None:
    """Adds one clip's errors along x and y, each under the name of its constant."""
    frames = list(sequence.shortened(FRAMES).frames())
    boxes = sequence.labels.boxes[0, : len(frames)]
    channels = slice(0, 3) if sequence.visible else slice(3, 6)
    camera = CameraMotion(frames[0], channels)
    tracker.initialize(frames[0], {"init_bbox": boxes[0]})
    velocity = None
    for frame_before, frame, before, box in zip(frames, frames[1:], boxes, boxes[1:], strict=False):
        shift = camera.step(frame).shift
        found = np.array(tracker.track(frame)["target_bbox"])
        if not (has_target(before) and has_target(box)):
            velocity = None
            continue
        size = np.maximum(before[2:], 8)
        moved = center_of(box) - center_of(before)
        flow = Flow(frame_before, before, channels).shift_in(frame)
        if flow is not None:
            errors["FLOW_ERROR"].append((moved - flow) / size)
        if velocity is not None:
            errors["JOLT" if flow is None else "ACCELERATION"].append((moved - shift - velocity) / size)
        if overlap_of(found, box) > 0.5:
            errors["BOX_ERROR"].append((center_of(found) - center_of(box)) / size)
        velocity = moved - shift


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", required=True, help="a custom data set of training clips")
    parser.add_argument("--config", default="tiny")
    arguments = parser.parse_args()
    tracker = pura.load_tracker(arguments.config, "none")
    errors: dict[str, list[np.ndarray]] = defaultdict(list)
    for sequence in progress(open_benchmark(open_data(arguments.data_dir), "custom")[0], "clips"):
        add_errors(errors, sequence, tracker)
    for name, values in errors.items():
        print(f"{name} = {np.sqrt(np.square(values).mean()):.2f}  # over {len(values)} frames")


if __name__ == "__main__":
    main()
