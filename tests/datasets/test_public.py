"""The benchmarks that hosts are judged on, on made-up data, against the `got10k` package."""

import importlib.resources
import json
import shutil
import zipfile
from pathlib import Path

import cv2
import numpy as np
import pytest
from got10k import experiments
from helpers import close, reader

from pura import PuraError
from pura.config import Config
from pura.datasets.packaged import rgbt_files
from pura.datasets.registry import BENCHMARKS
from pura_train.data.sources import gather, sequences_in

RNG = np.random.default_rng(0)
IMAGE = cv2.imencode(".jpg", RNG.integers(0, 255, (120, 160, 3), np.uint8))[1].tobytes()


def write(path, rows, style="%.3f"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, rows, style, ",")


def images(folder, numbers, digits=4):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for number in numbers:
        (Path(folder) / f"{number:0{digits}d}.jpg").write_bytes(IMAGE)


def made_up(count):
    """Labels that may reach outside the image, and a result."""
    labels = RNG.uniform([-5, -5, 10, 10], [120, 90, 60, 60], (count, 4)).round()
    return labels, (labels + RNG.normal(0, RNG.uniform(1, 14), (count, 4)) * [1, 1, 0.3, 0.3]).round(3)


def theirs(kind, labels, **attributes):
    """Their report, without their data set's check that all of it is there."""

    class Data(list):
        seq_names = list(labels)

        def __getitem__(self, at):
            return super().__getitem__(self.seq_names.index(at) if isinstance(at, str) else at)

    experiment = object.__new__(kind)
    settings = {"result_dir": ".", "report_dir": "theirs", "nbins_iou": 21, "nbins_ce": 51, "plot_curves": lambda *_: 0}
    vars(experiment).update(settings, dataset=Data(labels.values()), **attributes)
    return experiment.report(["results"])["results"]["overall"]


@pytest.fixture
def ours(pura_command):
    def score(dataset, folder="results"):
        pura_command("analyze", folder, "--dataset_name", dataset, "--data_dir", "data", "--json", "scores.json")
        return next(iter(json.loads(Path("scores.json").read_text()).values()))

    return score


def test_got10ks_average_overlap_equals_its_packages(ours, pura_command):
    labels = {}
    for name, count in (("GOT-10k_Val_000001", 50), ("GOT-10k_Val_000002", 21)):
        (truth, result), cover = made_up(count), RNG.integers(0, 9, count)
        write(f"data/val/{name}/groundtruth.txt", truth)
        write(f"data/val/{name}/cover.label", cover, "%d")
        Path(f"data/val/{name}/meta_info.ini").write_text("[METAINFO]\nresolution: (160, 120)\n")
        write(f"results/{name}/{name}_001.txt", result)
        write(f"results/{name}/{name}_time.txt", np.ones(count))
        labels[name] = [], truth, {"cover": cover, "resolution": "(160, 120)"}
    write("data/test/GOT-10k_Test_000001/groundtruth.txt", [[1, 2, 3, 4]])
    found, expected = ours("got10k"), theirs(experiments.ExperimentGOT10k, labels, subset="val")
    close(
        [found[key] for key in ("average_overlap", "success_50", "success_75")],
        [expected["ao"], expected["sr"], expected["succ_curve"][75]],
        1e-6,
    )
    pura_command("analyze", "results", "--dataset_name", "got10k", "--data_dir", "data", "--report", "report")
    assert Path("report/average_overlap.pdf").exists()


@pytest.mark.parametrize(
    ("dataset", "frames", "labels", "members"),
    [
        ("got10k", "test/a-B", "test/a-B/groundtruth.txt", ["a-B/a-B_001.txt", "a-B/a-B_time.txt"]),
        ("trackingnet", "TEST/frames/a-B", "TEST/anno/a-B.txt", ["a-B.txt"]),
    ],
)
def test_a_servers_test_set_runs_without_warnings_and_gives_its_zip(
    pura_command, tiny, dataset, frames, labels, members
):
    images(f"data/{frames}", range(11), digits=1)
    write(f"data/{labels}", [[30, 30, 40, 40]])
    data = "--dataset_name", dataset, "--data_dir", "data"
    assert "warning" not in pura_command("test", "pura", tiny, *data, "--results_dir", "out").err
    assert "warning" not in pura_command("export", "out", *data, "--output_dir", "kit").err
    with zipfile.ZipFile("kit/out.zip") as archive:
        assert archive.namelist() == members
        close(np.loadtxt(archive.open(members[0]), delimiter=","), np.loadtxt("out/a-B.txt"))
    pura_command("analyze", "out", *data, fails="pura export writes the zip")


def test_uav123s_parts_begin_where_the_got10k_package_says():
    ranges = json.loads((importlib.resources.files("got10k.datasets") / "uav123.json").read_text())["UAV123"]
    ranges = {name: one for name, one in ranges.items() if name.startswith(("bird1", "car1_", "uav1_"))}
    for name, one in ranges.items():
        write(f"data/anno/UAV123/{name}.txt", np.ones((one["end_frame"] - one["start_frame"] + 1, 4)), "%d")
        (folder := Path(f"data/data_seq/UAV123/{one['folder_name']}")).mkdir(parents=True, exist_ok=True)
        for number in range(one["start_frame"], one["end_frame"] + 1):
            (folder / f"{number:06d}.jpg").touch()
    for name, folder in BENCHMARKS["uav123"].folders(Path("data")).items():
        names = BENCHMARKS["uav123"].open(folder).visible.names
        assert [names[0], names[-1]] == [f"{ranges[name][key]:06d}.jpg" for key in ("start_frame", "end_frame")]
    Path("data/anno/UAV123/car1_1.txt").unlink()
    with pytest.raises(PuraError, match="configSeqs.m"):
        BENCHMARKS["uav123"].open(BENCHMARKS["uav123"].folders(Path("data"))["car1_2"])


def test_otbs_special_sequences():
    for name, file in (("David", ""), ("Diving", ""), ("Human4", ".2"), ("Jogging", ".1"), ("Jogging", ".2")):
        images(f"data/{name}/img", range(297, 305) if name == "David" else range(1, 6 + 3 * (name == "Diving")))
        write(f"data/{name}/groundtruth_rect{file}.txt", np.ones((5, 4)))
    Path("data/Human4/groundtruth_rect.1.txt").touch()
    opened = {name: BENCHMARKS["otb"].open(folder) for name, folder in BENCHMARKS["otb"].folders(Path("data")).items()}
    assert list(opened) == ["David", "Diving", "Human4", "Jogging.1", "Jogging.2"]
    assert {len(one) for one in opened.values()} == {5}
    assert opened["David"].visible.names[0] == "0300.jpg"


def test_depthtrack_scores_the_same_from_the_vot_toolkits_files(pura_command, ours):
    truth, result = made_up(30)
    truth[10:15], result[0], confidence = np.nan, truth[0], np.r_[1, RNG.random(29).round(3)]
    (
        write("data/cat/groundtruth.txt", truth),
        write("results/cat.txt", result),
        write("results/confidence/cat.txt", confidence),
    )
    pura_command("export", "results", "--dataset_name", "depthtrack", "--data_dir", "data", "--output_dir", "kit")
    exported = "kit/results/results/rgbd-unsupervised"
    assert Path(exported, "cat/cat_001.txt").read_text().startswith("1\n")
    assert 0.1 < ours("depthtrack")["f_score"] == pytest.approx(ours("depthtrack", exported)["f_score"])
    pura_command("analyze", "results", "--dataset_name", "depthtrack", "--data_dir", "data", "--report", "report")
    assert Path("report/f_score.pdf").exists()


VOT_SCORES = """
import numpy as np
from types import SimpleNamespace
from vot.analysis.longterm import compute_tpr_curves, determine_thresholds
from vot.region.io import read_trajectory

runs = [(name, f"kit/results/results/rgbd-unsupervised/{name}/{name}_001") for name in ("cat", "dog")]
confidences = {name: [float(line.strip() or 0) for line in open(f"{run}_confidence.value")] for name, run in runs}
thresholds, curves = determine_thresholds(sum(confidences.values(), []), 100), []
for name, run in runs:
    sequence = SimpleNamespace(groundtruth=lambda: read_trajectory(f"data/{name}/groundtruth.txt"), size=(640, 360))
    curves.append(compute_tpr_curves(read_trajectory(f"{run}.txt"), confidences[name], sequence, thresholds))
precision, recall = np.mean(curves, 0)
f_score = 2 * precision * recall / (precision + recall)
print(*(one[f_score.argmax()] for one in (precision, recall, f_score)))
"""


@pytest.mark.slow
def test_depthtrack_scores_equal_the_vot_toolkits_on_whole_pixels(pura_command, ours):
    rng = np.random.default_rng(1)
    for name, count in (("cat", 30), ("dog", 50)):
        truth = rng.integers(20, 100, (count, 4)).astype(float)
        write(f"results/{name}.txt", [truth[0], *(truth + rng.integers(-8, 9, (count, 4)))[1:]])
        confidences = rng.integers(3, 10, count) / 10 + 0.005
        truth[10:18], confidences[10:16] = np.nan, 0.105
        write(f"data/{name}/groundtruth.txt", truth)
        write(f"results/confidence/{name}.txt", confidences)
    pura_command("export", "results", "--dataset_name", "depthtrack", "--data_dir", "data", "--output_dir", "kit")
    found = [ours("depthtrack")[key] for key in ("long_term_precision", "long_term_recall", "f_score")]
    assert found == pytest.approx([float(one) for one in reader("-c", VOT_SCORES).split()], abs=1e-6)


def test_visevent_starts_where_the_target_first_shows_and_its_absence_earns_nothing(ours):
    truth = made_up(6)[0] + 6
    (
        write("data/test_subset/a/groundtruth.txt", truth),
        write("data/test_subset/a/absent_label.txt", [0, 0, 1, 1, 0, 1], "%d"),
    )
    write("results/a.txt", [truth[2], truth[3], [500, 500, 1, 1], truth[5]])
    assert ours("visevent")["precision"] == 3 / 4


@pytest.mark.parametrize("others", [("val", "test"), ("test_subset",), ("Validation",)])
def test_training_leaves_out_validation_test_and_renamed_test_sequences(generated, others):
    for split in ("train_subset", *others):
        shutil.copytree(generated / "corner", f"data/{split}/{split}_a")
    images("data/train_subset/renamed/visible", range(313))
    shutil.copy(rgbt_files() / "RGBT234/rgbt234_gt/aftertree/visible.txt", "data/train_subset/renamed/groundtruth.txt")
    assert [one.name for one in sequences_in(gather(Path("data"), Config().data)[0])] == ["train_subset_a"]


@pytest.mark.parametrize(
    ("numbers", "frames"), [(range(25), [4, 14, 24]), (range(4, 25), [0, 10, 20]), (range(21), [4, 14])]
)
def test_vtuavs_late_start_is_a_files_number(numbers, frames):
    for stream in ("rgb", "ir"):
        images(f"data/car_044/{stream}", numbers)
        write(f"data/car_044/{stream}.txt", np.ones((3, 4)))
    assert BENCHMARKS["vtuav"].open(Path("data/car_044")).labels.frames.tolist() == frames


def test_a_descriptions_names_stay_text_and_a_misspelt_stream_is_refused(pura_command, generated):
    shutil.copytree(generated / "corner", "data/010")
    Path("data/010/infrared").rename("data/010/lwir")
    Path("data/dataset.yaml").write_text("thermal: lwri\nattributes: {night: [010]}")
    pura_command("check", "--dataset_name", "custom", "--data_dir", "data", fails="did you mean 'lwir'")
    assert BENCHMARKS["custom"].attributes(["010"], {"dataset.yaml": Path("data/dataset.yaml")}) == {"night": {"010"}}


@pytest.mark.parametrize(("description", "slip"), [("thermal: lwir", "lwri"), ("", "infrard")])
def test_a_stream_that_is_misspelt_in_one_sequence_is_refused(pura_command, generated, description, slip):
    for name, stream in (("a", "lwir" if description else "infrared"), ("b", slip)):
        shutil.copytree(generated / "corner", f"data/{name}")
        Path(f"data/{name}/infrared").rename(f"data/{name}/{stream}")
    Path("data/dataset.yaml").write_text(description)
    pura_command("check", "--dataset_name", "custom", "--data_dir", "data", fails=f"did you mean '{slip}'")


def test_folders_with_a_gap_in_one_are_paired_by_number_or_refused():
    write("data/a/groundtruth.txt", np.ones((8, 4)))
    images("data/a/visible", range(1, 9))
    images("data/a/infrared", [1, 2, 3, 5, 6, 7, 8, 9])
    names = BENCHMARKS["custom"].open(Path("data/a")).thermal.names
    assert [int(name[:4]) for name in names] == [1, 2, 3, 3, 5, 6, 7, 8]
    shutil.rmtree("data/a/visible")
    images("data/a/visible", range(101, 109))
    with pytest.raises(PuraError, match="after infrared/0003.jpg is missing"):
        BENCHMARKS["custom"].open(Path("data/a"))
