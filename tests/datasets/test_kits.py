"""Our scores against plain restatements of the benchmarks' own kits, on labels with absent and invalid frames."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from helpers import close, reader

LENGTHS = {"kite-1": 40, "kite-2": 75, "kite-3": 18}


def write(path, rows, style="%.3f"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, rows, style, ",")


@pytest.fixture
def ours(pura_command):
    def score(dataset):
        pura_command("analyze", "results", "--dataset_name", dataset, "--data_dir", "data", "--json", "scores.json")
        return json.loads(Path("scores.json").read_text())["results"]

    return score


def made_up(rng, count):
    """Labels of which some touch the image's edge, and a result with empty rows."""
    labels = rng.uniform([-5, -5, 10, 10], [120, 90, 60, 60], (count, 4)).round()
    result = (labels + rng.normal(0, rng.uniform(2, 14), (count, 4)) * [1, 1, 0.2, 0.2]).round(3)
    result[:, 2:] = result[:, 2:].clip(1)
    result[[3, 8, 9, 14]] = 0
    return labels, result


def iou(first, second):
    across = min(first[0] + first[2], second[0] + second[2]) - max(first[0], second[0])
    down = min(first[1] + first[3], second[1] + second[3]) - max(first[1], second[1])
    shared = max(across, 0) * max(down, 0)
    return shared / (first[2] * first[3] + second[2] * second[3] - shared)


def distance(box, label, unit=(1, 1)):
    return math.hypot(*((box[at] + box[at + 2] / 2 - label[at] - label[at + 2] / 2) / unit[at] for at in (0, 1)))


def frame_by_frame(result, labels, absent, invalid_error):
    """PR, NPR and SR of one sequence, as LaSOT's kit and pytracking go through it."""
    boxes = result.tolist()
    for row in range(1, len(boxes)):
        if min(boxes[row][2:]) <= 0 and not np.isnan(labels[row]).any():
            boxes[row] = boxes[row - 1]
    boxes[0] = labels[0]
    totals = np.zeros(3)
    for box, label, is_absent in zip(boxes, labels, absent, strict=True):
        if is_absent:
            continue
        if all(value > 0 for value in label):
            error, normalized, overlap = distance(box, label), distance(box, label, label[2:]), iou(box, label)
        else:
            error, normalized, overlap = invalid_error, invalid_error, -1
        totals += error <= 20, normalized <= 0.2, np.mean([overlap > step / 20 for step in range(21)])
    return totals / len(labels)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("dataset", ["lasot", "visevent", "uav123", "otb"])
def test_scores_equal_the_kits(ours, dataset, seed):
    rng, expected = np.random.default_rng(seed), []
    for name, count in LENGTHS.items():
        labels, result = made_up(rng, count)
        absent = np.isin(range(count), [5, 6, 7, 8, 12]) & (dataset in ("lasot", "visevent"))
        labels[6:9] = np.nan if dataset == "uav123" else 0
        if dataset == "lasot":
            write(f"data/kite/{name}/groundtruth.txt", labels)
            write(f"data/kite/{name}/full_occlusion.txt", [absent & (np.arange(count) < 7)], "%d")
            write(f"data/kite/{name}/out_of_view.txt", [absent & (np.arange(count) >= 7)], "%d")
        elif dataset == "visevent":
            write(f"data/test_subset/{name}/groundtruth.txt", labels)
            write(f"data/test_subset/{name}/absent_label.txt", ~absent, "%d")
        else:
            write(
                f"data/anno/UAV123/{name}.txt" if dataset == "uav123" else f"data/{name}/groundtruth_rect.txt", labels
            )
        write(f"results/{'uav_' if dataset == 'uav123' else ''}{name}.txt", result)
        expected.append(frame_by_frame(result, labels, absent, math.inf if dataset == "otb" else -1))
    found = ours(dataset)
    for key, value in zip(("precision", "normalized_precision", "success"), np.mean(expected, 0), strict=True):
        if dataset == "lasot" or key != "normalized_precision":
            close(found[key], value)


def test_trackingnets_scores_are_its_devkits_areas(ours):
    rng, curves = np.random.default_rng(0), []
    for name, count in LENGTHS.items():
        labels, result = made_up(rng, count)
        write(f"data/TEST/anno/{name}.txt", labels + 0.2)
        write(f"results/{name}.txt", result)
        pairs = list(zip([labels[0], *result.round()[1:]], labels, strict=True))
        curves.append(
            [
                [np.mean([distance(*pair) <= limit for pair in pairs]) for limit in np.linspace(0, 50, 21)],
                [
                    np.mean([distance(*pair, pair[1][2:]) <= limit for pair in pairs])
                    for limit in np.linspace(0, 0.5, 21)
                ],
                [np.mean([iou(*pair) >= limit for pair in pairs]) for limit in np.linspace(0, 1, 21)],
            ]
        )
    mean, found = np.mean(curves, 0), ours("trackingnet")
    areas = (mean[:, 1:] + mean[:, :-1]).sum(1) / 40
    close([found[key] for key in ("precision", "normalized_precision", "success")], areas)


def test_a_folder_that_pytracking_wrote_on_otb_scores_as_it_is(ours):
    rng = np.random.default_rng(0)
    files = {
        "Tiger1": ("Tiger1/groundtruth_rect.txt", 354),
        "Human4_2": ("Human4/groundtruth_rect.2.txt", 9),
        "Jogging_1": ("Jogging/groundtruth_rect.1.txt", 9),
        "Jogging_2": ("Jogging/groundtruth_rect.2.txt", 9),
    }
    for name, (file, count) in files.items():
        write(f"data/{file}", labels := rng.integers(10, 200, (count, 4)))
        rows = labels[5:] if name == "Tiger1" else labels
        write(f"results/{name}.txt", rows)
        write(f"results/{name}_time.txt", np.ones(len(rows)))
        write(f"results/{name}_object_presence_scores.txt", np.ones(len(rows) - 1))
    found = ours("otb")
    assert len(found["sequences"]) == 4
    assert (found["precision"], found["success"]) == (1, pytest.approx(20 / 21))


WRITE_WITH_VOT = """
from vot.region import Polygon, Rectangle, Special
from vot.region.io import write_trajectory
regions = [Special(1), Rectangle(11, 12, 30, 40), Special(0), Polygon([(11, 12), (41, 12), (41, 52), (11, 52)])]
for suffix in ("bin", "txt"):
    write_trajectory(f"cat_001.{suffix}", regions)
"""


@pytest.mark.parametrize("suffix", ["bin", "txt"])
def test_the_vot_toolkits_own_files_are_read(ours, suffix):
    reader("-c", WRITE_WITH_VOT)
    write("data/cat/groundtruth.txt", [[11, 12, 30, 40], [11, 12, 30, 40], [np.nan] * 4, [11, 12, 30, 40]])
    Path("results/cat").mkdir(parents=True)
    Path(f"cat_001.{suffix}").rename(f"results/cat/cat_001.{suffix}")
    found = ours("depthtrack")
    close([found["long_term_precision"], found["long_term_recall"]], [1, 2 / 3])
