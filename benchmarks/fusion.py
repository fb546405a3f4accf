"""MSR of one of our trackers on RGB-T sequences: both streams, each alone, and each beside a ruined one."""

import argparse
from collections.abc import Callable

import numpy as np
from tabulate import tabulate

import pura
from pura.datasets.locate import open_data
from pura.datasets.registry import BENCHMARKS
from pura.evaluation.test_sets import open_benchmark
from pura.scoring.metrics import sequence_curves

NOISE = np.random.default_rng(0)
RUINS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "alone": np.zeros_like,
    "beside a dark one": lambda image: image // 64 + NOISE.integers(0, 3, image.shape, np.uint8),
    "beside noise": lambda image: NOISE.integers(0, 256, image.shape, np.uint8),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", required=True)
    parser.add_argument("--dataset_name", nargs="+", default=["rgbt234", "gtot"])
    parser.add_argument("--config", default="small")
    parser.add_argument("--ruins", nargs="+", choices=list(RUINS), default=list(RUINS))
    arguments = parser.parse_args()
    sets = (open_benchmark(open_data(arguments.data_dir, name), name)[0] for name in arguments.dataset_name)
    sequences = [sequence for found in sets for sequence in found]
    tracker = pura.load_tracker(arguments.config)
    rows = []
    cases = [("both", slice(0), np.copy)]
    for kept, ruined in (("visible", slice(3, 6)), ("thermal", slice(0, 3))):
        cases += [(f"{kept} {name}", ruined, RUINS[name]) for name in arguments.ruins]  # type: ignore[misc]
    for title, ruined, ruin in cases:
        scores = []
        for sequence in sequences:
            boxes = [sequence.labels.boxes[0, 0]]
            for index, frame in enumerate(sequence.frames()):
                frame[..., ruined] = ruin(frame[..., ruined])
                if index:
                    boxes.append(tracker.track(frame)["target_bbox"])
                else:
                    tracker.initialize(frame, {"init_bbox": boxes[0]})
            scores.append(
                100
                * sequence_curves(np.array(boxes), sequence.labels.boxes, BENCHMARKS["rgbt234"].rule)["success"].mean()
            )
        rows.append([title, *scores, np.mean(scores)])
    print(tabulate(rows, ["streams", *(sequence.name for sequence in sequences), "mean"], "github", ".1f"))


if __name__ == "__main__":
    main()
