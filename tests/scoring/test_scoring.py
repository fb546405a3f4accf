import csv
import json
import shutil

import cv2
import numpy as np
import pytest
import rgbt
from helpers import close, python

from pura.datasets.ground_truth import GroundTruth, load_ground_truth
from pura.datasets.layouts import Labels
from pura.datasets.registry import BENCHMARKS
from pura.report.styles import COLORS, LABEL_COLOR
from pura.scoring.analysis import analyze
from pura.scoring.metrics import sequence_curves
from pura.scoring.result_files import read_result, write_rows

HOSTILE = "<b>&_%=1+1"


@pytest.fixture
def scores(pura_command, tmp_path):
    def run(*arguments, dataset="rgbt234"):
        pura_command("analyze", *arguments, "--dataset_name", dataset, "--json", tmp_path / "scores.json")
        return json.loads((tmp_path / "scores.json").read_text())

    return run


def write_results(folder, data, shift=0.0, prefix=""):
    for sequence in data.iterdir():
        boxes = np.loadtxt(sequence / "visible.txt", delimiter=",")
        write_rows(folder / f"{prefix}{sequence.name}.txt", boxes + [shift, 0, 0, 0])
    return folder


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("gtot_ADRNet", [0.9037, 0.7388]),
        ("gtot_MTNet", [0.9348, 0.7603]),
        ("rgbt234_STIFormer", [0.9149, 0.6825]),
        ("rgbt234_JMMAC", [0.7902, 0.5734]),
        ("rgbt210_DiMP50", [0.7168, 0.5089]),
        ("lasher_APFNet", [0.5001, 0.4393, 0.3624]),
        ("lasher_STIFormer", [0.7379, 0.7005, 0.5827]),
    ],
)
def test_published_results_get_their_toolkits_scores(published, scores, name, expected):
    dataset = name.partition("_")[0]
    entry = scores(published(name), dataset=dataset)[name]
    close([entry[measure.key] for measure in BENCHMARKS[dataset].rule.measures], expected, 1e-4)
    assert not entry["partial"]


@pytest.mark.parametrize(("name", "kind"), [("rgbt234_STIFormer", "RGBT234"), ("lasher_STIFormer", "LasHeR")])
def test_attribute_scores_agree_with_rgbt(published, scores, name, kind):
    attributes, theirs = scores(published(name), dataset=kind)[name]["attributes"], getattr(rgbt, kind)()
    assert set(attributes) == {one.replace("SC", "SV") for one in theirs.get_attr_list()}
    # rgbt is slow, so only the three smallest groups.
    groups = dict(
        sorted(((one, getattr(theirs, one)) for one in theirs.get_attr_list()), key=lambda item: len(item[1]))[:3]
    )
    theirs("it", str(published(name)), seqs=list({sequence for group in groups.values() for sequence in group}))
    for attribute, group in groups.items():
        for measure in BENCHMARKS[kind.lower()].rule.measures:
            expected = getattr(theirs, measure.name)("it", seqs=group)[0]
            close(attributes[attribute.replace("SC", "SV")][measure.key], expected, 2e-4)


def test_exported_corners_score_the_same_in_rgbt(published, pura_command, scores):
    folder = published("rgbt234_STIFormer")
    pura_command("export", folder, "--dataset_name", "rgbt234", "--tracker_name", "T", "--output_dir", "kit")
    ours, theirs = scores(folder)[folder.name], rgbt.RGBT234()
    close(scores("kit/BBresults")["BBresults"]["success"], ours["success"])
    some = list(ours["sequences"])[:12]
    theirs("T", "kit/BBresults", seqs=some, prefix="T_", bbox_type="corner")
    close(theirs.MSR("T", seqs=some)[0], np.mean([ours["sequences"][name]["success"] for name in some]), 2e-4)


@pytest.mark.parametrize(
    ("dataset", "path", "row"),
    [
        ("gtot", "BBresults/T/T_alley.txt", [1, 2, 4.5, 2, 4.5, 6, 1, 6]),
        ("rgbt234", "BBresults/T_alley.txt", [1, 2, 4.5, 2, 4.5, 6, 1, 6]),
        ("lasher", "tracking_results/T_tracking_result/alley.txt", [1, 2, 3.5, 4]),
    ],
)
def test_export_has_each_toolkits_names_and_rows(tmp_path, pura_command, dataset, path, row):
    for name in ("T/alley.txt", *(f"data/alley/{label}.txt" for label in ("init", "visible", "groundTruth_v"))):
        write_rows(tmp_path / name, np.array([[1, 2, 3.5, 4]]))
    pura_command("export", "T", "--dataset_name", dataset, "--data_dir", "data", "--output_dir", "kit")
    assert np.loadtxt(tmp_path / "kit" / path).tolist() == row


def test_corner_rows_round_half_away_from_zero(tmp_path):
    (tmp_path / "a.txt").write_text("-0.5 2.5 10 2.5 10 6 -0.5 6\n")
    assert read_result(tmp_path / "a.txt").tolist() == [[-1, 3, 11, 4]]


@pytest.mark.parametrize("seed", range(5))
def test_rgbt234s_rule_restated_frame_by_frame(seed):
    rng = np.random.default_rng(seed)
    boxes, *labels = rng.integers(5, 40, (3, 50, 4)).astype(float)
    overlaps, distances = [], []
    for (x, y, w, h), *both in zip(boxes, *labels, strict=True):
        shared = [max(min(x + w, a + c) - max(x, a), 0) * max(min(y + h, b + d) - max(y, b), 0) for a, b, c, d in both]
        overlaps.append(max(area / (w * h + box[2] * box[3] - area) for area, box in zip(shared, both, strict=True)))
        distances.append(min(np.hypot(x + w / 2 - a - c / 2, y + h / 2 - b - d / 2) for a, b, c, d in both))
    curves = sequence_curves(boxes, np.array(labels), BENCHMARKS["rgbt234"].rule)
    close(curves["success"], [np.mean(np.greater(overlaps, step / 20)) for step in range(21)])
    close(curves["precision"], [np.mean(np.less_equal(distances, step)) for step in range(51)])


def test_gaps_are_errors_unless_allowed_and_then_stand_in_every_output(tmp_path, generated, pura_command):
    folder = write_results(tmp_path / "mine", generated)
    (folder / "alley.txt").unlink()
    (folder / "bridge.txt").write_text("1,2,3,4\n")
    command = "analyze", folder, "--dataset_name", "rgbt234", "--data_dir", generated
    pura_command(*command, fails="1 missing (alley); 1 short (bridge: 1 of 12 rows)")
    assert "PARTIAL" in pura_command(*command, "--allow_partial", "--json", "a.json", "--report", "report").out
    assert json.loads((tmp_path / "a.json").read_text())["mine"]["missing"] == ["alley"]
    texts = [path for path in (tmp_path / "report").iterdir() if path.suffix in (".csv", ".tex", ".html")]
    assert len(texts) == 5
    assert all("PARTIAL" in path.read_text() for path in texts)


def test_prefixes_are_recognised_and_two_trackers_in_a_folder_are_not_mixed(tmp_path, generated, scores, pura_command):
    folder = write_results(tmp_path / "kit", generated, prefix="Good_v2_")
    close(scores(folder, "--data_dir", generated)["kit"]["success"], 20 / 21)
    write_results(folder, generated, 500, "Bad_")
    pura_command("analyze", folder, "--dataset_name", "rgbt234", "--data_dir", generated, fails="--prefix")
    assert scores(folder, "--data_dir", generated, "--prefix", "Bad_", "Good_v2_")["kit:Bad_"]["success"] == 0


def test_seeds_are_grouped_and_the_interval_is_the_paired_one(tmp_path):
    rng, label = np.random.default_rng(0), np.tile([50.0, 50, 20, 20], (30, 1))
    truth = GroundTruth("rgbt234", {f"s{number}x": Labels(label[None], np.arange(30)) for number in range(100)}, {})
    for name in truth.labels:
        difficulty = rng.uniform(0, 12)
        for folder, loss in (("base", 2), ("new_seed0", 0), ("new_seed1", 1)):
            write_rows(tmp_path / folder / f"{name}.txt", label + [difficulty + loss * rng.random(), 0, 0, 0])
    analysis = analyze([tmp_path / name for name in ("base", "new_seed0", "new_seed1")], truth, baseline="base")
    (base, new), success = analysis.methods, analysis.measures[-1]
    assert (new.name, len(new.runs)) == ("new", 2)
    gains = new.by_sequence(success) - base.by_sequence(success)
    margin = 1.96 * gains.std() / 10
    difference = new.difference(base, success)
    close(difference[:3], gains.mean() + np.array([0, -margin, margin]), margin / 8)
    assert difference[3:] == ((gains > 1e-9).sum(), (gains < -1e-9).sum())
    assert difference.verdict == "better"


def test_names_stay_text_in_the_report(tmp_path, dataset, pura_command):
    shutil.move(dataset / "alley", dataset / f"={HOSTILE}")
    folders = write_results(tmp_path / HOSTILE, dataset, 3), write_results(tmp_path / "$x^$", dataset)
    pura_command("analyze", *folders, "--dataset_name", "rgbt234", "--data_dir", dataset, "--report", "report")
    page, latex = ((tmp_path / "report" / name).read_text() for name in ("index.html", "sequences.tex"))
    assert "<b>" not in page
    assert "&lt;b&gt;&amp;_%=1+1" in page
    assert 'src="http' not in page
    assert r"\textless{}b\textgreater{}\&\_\%=1+1" in latex
    assert r"\textbf{95.2}" in latex
    with (tmp_path / "report" / "sequences.csv").open() as file:
        header, first, *_ = csv.reader(file)
    assert header[1] == f"{HOSTILE} MPR"
    assert header[3] == "$x^$ MPR"
    assert first[0] == f"'={HOSTILE}"
    assert (tmp_path / "report" / "success.pdf").read_bytes().startswith(b"%PDF")


def test_labels_come_with_the_install():
    assert [len(load_ground_truth(name).labels) for name in ("gtot", "rgbt210", "rgbt234", "lasher")] == [
        50,
        210,
        234,
        245,
    ]


def test_scoring_does_not_import_torch(tmp_path, generated):
    code = "import sys; from pura.cli.main import main; main(sys.argv[1:]); print('torch' in sys.modules)"
    folder = write_results(tmp_path / "mine", generated)
    printed = python("-c", code, "analyze", folder, "--dataset_name", "rgbt234", "--data_dir", generated)
    assert "95.2" in printed
    assert printed.endswith("False\n")


def test_pictures_show_each_trackers_box(tmp_path, generated, pura_command):
    folders = write_results(tmp_path / "a", generated, 30), write_results(tmp_path / "b", generated, -30)
    command = "show", *folders, "--dataset_name", "rgbt234", "--data_dir", generated, "--sequence", "alley"
    pura_command(*command, "--frames", 2, 5, "--output_dir", ".")
    strip = cv2.imread("alley.png")[:480, :, ::-1]
    assert strip.shape[1] == 640
    assert cv2.VideoCapture("alley.mp4").get(cv2.CAP_PROP_FRAME_COUNT) == 8
    for half in (strip[:240], strip[240:]):
        assert all((np.abs(half - np.array(color)) < 30).all(2).any() for color in (LABEL_COLOR, *COLORS[:2]))
    pura_command(*command, "--differ", "--zoom", 2, "--names", "A", "B", "--output_dir", "zoomed")
    assert (tmp_path / "zoomed" / "alley.pdf").read_bytes().startswith(b"%PDF")
    pura_command(*command, "--differ", "a", "c", fails="unknown tracker 'c'")
    pura_command(*command, "--frames", 9, fails="no frame 9")


@pytest.mark.parametrize("first_row", ["0\t0\t0\t0\n", None])
def test_an_extra_first_row_is_refused_and_an_extra_last_one_is_named(tmp_path, generated, pura_command, first_row):
    path = write_results(tmp_path / "mine", generated) / "bridge.txt"
    command, rows = ("analyze", "mine", "--dataset_name", "rgbt234", "--data_dir", generated), path.read_text()
    path.write_text((first_row or rows.splitlines(keepends=True)[0]) + rows)
    pura_command(*command, fails="bridge.txt: 13 rows for 12 labelled frames")
    path.write_text(rows + "1\t1\t1\t1\n")
    printed = pura_command(*command)
    assert "13 rows for 12" in printed.err
    assert "95.2" in printed.out


@pytest.mark.parametrize("rows_before", [0, 3])
def test_vtuavs_label_offset_counts_once(tmp_path, scores, pura_command, rows_before):
    boxes = np.array([[10 + 9 * frame, 10, 20, 20] for frame in range(25)], float)
    write_rows(tmp_path / "data/bus/rgb.txt", boxes[::10])
    (tmp_path / "data/bus/label_offset.txt").write_text("3")
    write_rows(tmp_path / "T/bus.txt", np.concatenate([boxes[[0] * rows_before], boxes]))
    close(scores("T", "--data_dir", "data", dataset="vtuav")["T"]["success"], 20 / 21)
    pura_command("export", "T", "--dataset_name", "vtuav", "--data_dir", "data", "--output_dir", "kit")
    close(np.loadtxt("kit/BBresults/T_bus.txt")[::10], boxes[::10])


def test_an_export_says_what_the_toolkit_will_print(published, pura_command):
    assert "will print MPR 89.9" in pura_command("export", published("gtot_ADRNet"), "--dataset_name", "gtot").out
