"""`small` on real video, in float32. The boxes are this code's own, so they only show a change."""

import json

import numpy as np
import pytest
from helpers import REFERENCE, close

from pura.engine.scheduler import schedule
from pura.evaluation.test_sets import open_benchmark
from pura.parameter.pura import parameters
from pura.scoring.metrics import overlap
from pura.tracker.loop import follow, from_first_boxes
from pura.tracker.own import OwnTracker

PINNED = json.loads((REFERENCE / "pinned_tracks.json").read_text())


@pytest.mark.parametrize("method", ["none", "pura", "auto", "early_bn"])
def test_the_boxes_and_the_overlap_stay(real_data, method):
    def track(name):
        layout, boxes = {"RGBT234": "rgbt234", "GTOT": "gtot", "clips": "custom"}[name.partition("/")[0]], []
        sequence = open_benchmark(real_data / name, layout)[0][0].shortened(33)
        with targets.taken() as target:
            cues = from_first_boxes(sequence.frames(), {target: sequence.labels.boxes[0, 0]})
            yield from follow(cues, lambda results: boxes.append(results[target].box))
        return PINNED[f"{name} {method}"], np.array(boxes[1:]), sequence.labels.boxes[0, 1:]

    targets = OwnTracker(parameters("small", tta=method)).build("cpu", 0, batch=4)
    names = [key.split()[0] for key in PINNED if key.split()[1] == method]
    for pinned, boxes, labels in schedule(map(track, names), 4):
        # On another processor, a crop's edge may round to the next pixel, and the boxes then part a little.
        close(boxes[7], pinned["boxes"][0], 0.1)
        assert overlap(boxes[7::8], np.array(pinned["boxes"])).min() > 0.9
        close(overlap(boxes, labels).mean(), pinned["overlap"], 0.01)
