"""Whether a result folder's confidence is the probability that the box overlaps the target by more than half."""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from pura.datasets.ground_truth import load_ground_truth
from pura.datasets.layouts import has_target
from pura.scoring.metrics import overlap
from pura.scoring.results import load_results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results_dir", type=Path)
    parser.add_argument("--data_dir", required=True, help="a custom data set")
    parser.add_argument("--plot", default="calibration.png")
    arguments = parser.parse_args()
    truth = load_ground_truth("custom", arguments.data_dir)
    results = load_results(arguments.results_dir, truth)
    rows = []
    for name, labels in truth.labels.items():
        frames = labels.frames[1:]
        boxes = labels.boxes[0, 1:]
        rows.append(
            [results.confidences[name][frames], has_target(boxes) & (overlap(results.boxes[name][frames], boxes) > 0.5)]
        )
    confidence, right = np.concatenate(rows, 1)
    bins = np.minimum(confidence * 10, 9).astype(int)
    counts, said, found = (np.bincount(bins, weights)[np.unique(bins)] for weights in (None, confidence, right))
    print(f"expected calibration error {np.abs(said - found).sum() / counts.sum():.3f} over {counts.sum()} frames")
    for count, mean, fraction in zip(counts, said / counts, found / counts, strict=True):
        print(f"confidence {mean:.2f}: right in {fraction:.0%} of {count} frames")
    figure = Figure((3.6, 3.4), layout="constrained")
    axes = figure.add_subplot(xlim=(0, 1), ylim=(0, 1), xlabel="confidence", ylabel="fraction of frames with IoU > 0.5")
    axes.plot([0, 1], [0, 1], ":", color="grey")
    axes.plot(said / counts, found / counts, "o-")
    figure.savefig(arguments.plot)


if __name__ == "__main__":
    main()
