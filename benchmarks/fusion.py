"""MSR of one of our trackers on RGB-T sequences: both streams, each alone, and each beside a ruined one."""

import argparse
from collections.abc import Callable

import numpy as np
from tabulate import tabulate

from pura.datasets.locate import open_data
from pura.datasets.registry import BENCHMARKS
from pura.datasets.sequence import Sequence
from pura.evaluation.run import Run
from pura.evaluation.test_sets import open_benchmark
from pura.naming import parse_tracker
from pura.scoring.metrics import sequence_curves
from pura.tracker.tracker import Tracker

Ruin = Callable[[np.ndarray], np.ndarray]
NOISE = np.random.default_rng(0)
RUINS: dict[str, Ruin] = {
    "alone": np.zeros_like,
    "beside a dark one": lambda image: image // 64 + NOISE.integers(0, 3, image.shape, np.uint8),
    "beside noise": lambda image: NOISE.integers(0, 256, image.shape, np.uint8),
}


def success(tracker: Tracker, sequence: Sequence, first_box: np.ndarray, ruined: slice, ruin: Ruin) -> float:
    """A sequence's MSR in per cent, with `ruin` applied to the `ruined` channels of each frame."""
    boxes = [sequence.labels.boxes[0, 0]]
    for index, frame in enumerate(sequence.frames()):
        frame[..., ruined] = ruin(frame[..., ruined])
        if index:
            boxes.append(tracker.track(frame)["target_bbox"])
        else:
            tracker.initialize(frame, {"init_bbox": first_box})
    curves = sequence_curves(np.array(boxes), sequence.labels.boxes, BENCHMARKS["rgbt234"].rule)
    return 100 * float(curves["success"].mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", required=True)
    parser.add_argument("--dataset_name", nargs="+", default=["rgbt234", "gtot"])
    parser.add_argument("--config", default="small")
    parser.add_argument("--ruins", nargs="+", choices=list(RUINS), default=list(RUINS))
    parser.add_argument("--repeats", type=int, default=3, help="first boxes to average over (default: 3)")
    arguments = parser.parse_args()
    sets = (open_benchmark(open_data(arguments.data_dir, name), name)[0] for name in arguments.dataset_name)
    sequences = [sequence for found in sets for sequence in found]
    spec = parse_tracker(arguments.config)
    tracker = Tracker(spec.build(None, 0).take())
    runs = [Run(spec, "rgbt234", jitter=jitter) for jitter in range(arguments.repeats)]
    cases: list[tuple[str, slice, Ruin]] = [("both", slice(0), np.copy)]
    for kept, ruined in (("visible", slice(3, 6)), ("thermal", slice(0, 3))):
        cases += [(f"{kept} {name}", ruined, RUINS[name]) for name in arguments.ruins]
    rows = []
    for title, ruined, ruin in cases:
        scores = [
            np.mean([success(tracker, sequence, run.first_box(sequence), ruined, ruin) for run in runs])
            for sequence in sequences
        ]
        rows.append([title, *scores, np.mean(scores)])
    print(tabulate(rows, ["streams", *(sequence.name for sequence in sequences), "mean"], "github", ".1f"))


if __name__ == "__main__":
    main()
