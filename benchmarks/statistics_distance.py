"""How far one sequence's statistics lie from the checkpoint's, in the box head's BatchNorm layers.

PURA moves each layer to the former. If they differ with no shift at all, it changes a network that needed no change.
"""

import argparse
from itertools import islice

import numpy as np
from tabulate import tabulate

import pura
from pura.cli import flags
from pura.datasets.corruption import Corruption
from pura.datasets.locate import open_data
from pura.datasets.sequence import Sequence
from pura.evaluation.test_sets import open_benchmark

FRAMES = 20
UNCHANGED = "pura_update:momentum=0"  # it takes over the layers, and leaves their statistics alone


def statistics_of(inspector: pura.Inspector, sequence: Sequence, corruption: Corruption) -> np.ndarray:
    """2 × channels of all layers: the means and variances that PURA would settle on. Crops follow the labels."""
    frames = list(islice(sequence.frames(corrupt=corruption), FRAMES))
    boxes = sequence.labels.boxes[0]
    inspector.initialize(frames[0], {"init_bbox": boxes[0]})
    for frame, box in zip(frames[1:], boxes, strict=False):
        if box[2] > 0:
            inspector.tracker.expect(box)
        inspector.track(frame)
    by_layer = [[(seen.input_mean, seen.input_variance) for seen in layer] for layer in inspector.statistics.values()]
    return np.concatenate([np.mean(layer, 0) for layer in by_layer], 1)


def distances(found: np.ndarray, source: np.ndarray) -> tuple[float, float]:
    """The RMS move of the means, in the source's standard deviations, and the median ratio of the variances."""
    moved = np.sqrt(np.mean((found[0] - source[0]) ** 2 / source[1]))
    return float(moved), float(np.median(found[1] / source[1]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", required=True, help="a custom data set")
    parser.add_argument("--config", default="vitt")
    parser.add_argument("--checkpoint")
    flags.add_sequences(parser)
    arguments = parser.parse_args()
    tracker = pura.load_tracker(arguments.config, UNCHANGED, arguments.checkpoint)
    layers = tracker.adapter.norms
    source = np.concatenate([[layer.running_mean, layer.running_var] for layer in layers], 1)
    sequences = open_benchmark(open_data(arguments.data_dir), "custom", arguments.sequence)[0]
    rows = []
    for stream, severity in (("visible", 0), ("visible", 2), ("thermal", 0)):
        chosen = [sequence for sequence in sequences if list(sequence.streams) == [stream]]
        if chosen:
            found = [statistics_of(pura.Inspector(tracker), sequence, Corruption(severity)) for sequence in chosen]
            each = np.mean([distances(statistics, source) for statistics in found], 0)
            rows.append([stream, severity, len(chosen), *each, *distances(np.mean(found, 0), source)])
    columns = "stream", "severity", "clips", "each: mean", "each: variance", "pooled: mean", "pooled: variance"
    print(tabulate(rows, columns, "github", ".2f"))


if __name__ == "__main__":
    main()
