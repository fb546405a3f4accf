import json
import shutil

import numpy as np
import pytest
from helpers import close, video_of

import pura_train.cli
from pura import PuraError
from pura.datasets.registry import BENCHMARKS
from pura.scoring.result_files import write_rows

CUSTOM = BENCHMARKS["custom"]
DATA = "--dataset_name", "custom", "--data_dir", "data"


@pytest.fixture
def lay_out(generated, tmp_path):
    """Copies a sequence of six frames into another layout, and returns its boxes."""

    def make(folder, visible=None, thermal=None, labels="groundtruth.txt"):
        folder = tmp_path / "data" / folder
        for source, name in (("visible", visible), ("infrared", thermal)):
            if name and "." in name[1:]:
                video_of(generated / "corner" / source, folder / name)
            elif name:
                shutil.copytree(generated / "corner" / source, folder / name, dirs_exist_ok=True)
        return np.loadtxt(shutil.copy(generated / "corner" / "init.txt", folder / labels), delimiter=",")

    return make


def opened(tmp_path, split="test"):
    return {name: CUSTOM.open(folder) for name, folder in CUSTOM.folders(tmp_path / "data", split).items()}


@pytest.mark.parametrize(
    ("folder", "visible", "thermal", "labels"),
    [
        ("a", "visible.mp4", "infrared.mp4", "groundtruth.txt"),
        ("a", None, "Infrared.MP4", "groundtruth.txt"),
        ("a", "holiday.mp4", None, "GroundTruth.txt"),
        ("a", "img", None, "groundtruth_rect.txt"),  # OTB
        ("val/a", ".", None, "groundtruth.txt"),  # GOT-10k
        ("bird/a", "img", None, "groundtruth.txt"),  # LaSOT
        ("a", "color", "depth", "groundtruth.txt"),  # DepthTrack
        ("a", "vis_imgs", "event_imgs", "groundtruth.txt"),  # VisEvent
    ],
)
def test_the_layouts_that_people_have(lay_out, generated, tmp_path, folder, visible, thermal, labels):
    boxes, sequence = lay_out(folder, visible, thermal, labels), opened(tmp_path)["a"]
    close(sequence.labels.boxes[0], boxes)
    expected = np.array(list(BENCHMARKS["rgbt234"].open(generated / "corner").frames()))
    expected *= np.repeat([bool(visible), bool(thermal)], 3)
    assert np.abs(np.array(list(sequence.frames())).astype(int) - expected).mean() < 4
    assert np.array_equal(sequence.frame(4), next(sequence.frames(4)))


def test_polygons_absence_flags_and_several_targets(lay_out, tmp_path):
    lay_out("vot", "color")
    (tmp_path / "data/vot/groundtruth.txt").write_text("5,1,9,4,6,8,2,5\n" * 6)
    for name, flags in {
        "absence.label": "0\n0\n1\n0\n0\n0",
        "out_of_view.txt": "0,0,1,0,0,0",
        "absent_label.txt": "0\n1\n0\n1\n1\n1",
    }.items():
        lay_out(name[:7], "img")
        (tmp_path / "data" / name[:7] / name).write_text(flags)
    lay_out("Jogging", "img", labels="groundtruth_rect.1.txt"), lay_out("Jogging", labels="groundtruth_rect.2.txt")
    found = {name: sequence.labels for name, sequence in opened(tmp_path).items()}
    assert found["vot"].boxes[0, 0].tolist() == [2, 1, 7, 7]
    assert {"Jogging.1", "Jogging.2"} < found.keys()
    for name, start in (("absence", 0), ("out_of_", 0), ("absent_", 1)):
        assert found[name].frames[0] == start
        assert found[name].frames[~found[name].boxes[0].any(1)].tolist() == [2]


def test_a_small_file_names_folders_and_attributes(lay_out, tmp_path, pura_command):
    for name in ("One", "2"):
        write_rows(tmp_path / "out" / f"{name}.txt", lay_out(name, "left", "lwir", "boxes.csv"))
    description = tmp_path / "data" / "dataset.yaml"
    description.write_text("Visible: left\nthermal: LWIR\nlabels: boxes.csv\nattributes: {night: [one], rain: [2]}")
    assert list(opened(tmp_path)["One"].streams) == ["visible", "thermal"]
    assert "night" in pura_command("analyze", "out", *DATA, "--per_attribute").out
    description.write_text("labels: boxes.csv\nattributes: {night: [uno]}")
    pura_command("analyze", "out", *DATA, fails="unknown sequence 'uno'")
    with pytest.raises(PuraError, match="dataset.yaml"):
        opened(tmp_path)


def test_scores_restated_where_the_target_is_absent(lay_out, tmp_path, pura_command):
    lay_out("a", "img")
    (tmp_path / "data/a/groundtruth.txt").write_text("0,0,10,10\n" * 4 + "0,0,0,0\n" * 2)
    overlaps = np.array([1, 0.82, 0.62, 0.12])
    write_rows(tmp_path / "out/a.txt", np.array([[0, 0, 10 * width, 10] for width in (*overlaps, 1, 1)]))
    write_rows(tmp_path / "out/confidence/a.txt", np.array([[1, 0.9, 0.8, 0.2, 0.3, 0.1]]).T)
    pura_command("analyze", "out", *DATA, "--json", "a.json", "--report", "report")
    found = json.loads((tmp_path / "a.json").read_text())["out"]
    close(found["success"], np.mean([(overlaps > step / 20).mean() for step in range(21)]))
    precision, recall = overlaps[:3].sum() / 3, overlaps[:3].sum() / 4
    close(
        [found[key] for key in ("long_term_precision", "long_term_recall", "f_score")],
        [precision, recall, 2 / (1 / precision + 1 / recall)],
    )


def test_every_command_takes_videos(lay_out, tmp_path, pura_command, tiny, capsys):
    lay_out("both", "visible.mp4", "infrared.mp4"), lay_out("heat", None, "infrared.mp4")
    assert "2 sequences, no problems" in pura_command("check", *DATA).out
    short = [f"train.stage{stage}={{epochs: 1, samples_per_epoch: 2, batch_size: 2}}" for stage in (1, 2)]
    assert pura_train.cli.main(["--config", str(tiny), *DATA, "--set", *short]) == 0
    trained = "--checkpoint", "output/checkpoints/train/pura/tiny/stage2.safetensors"
    assert "was trained on" in pura_command("test", "pura", tiny, *trained, *DATA, "--results_dir", "out").err
    pura_command("show", "out", *DATA, "--sequence", "heat", "--shift", "stripes@2")
    assert (tmp_path / "output" / "pictures" / "heat.png").exists()


def test_vtuavs_splits_stay_apart(generated, tmp_path):
    for group, name in (("train_ST_001", "a"), ("test_ST_002", "b"), ("test_LT_001", "c")):
        (tmp_path / group / name).mkdir(parents=True)
        (tmp_path / group / name / "rgb.txt").write_text("1 2 3 4")
    chosen = (("vtuav", "train"), ("vtuav", "test"), ("vtuav_lt", "test"))
    assert [list(BENCHMARKS[name].folders(tmp_path, split)) for name, split in chosen] == [["a"], ["b"], ["c"]]


def test_lashers_list_applies_to_lasher_alone(tmp_path):
    lasher = BENCHMARKS["lasher"]

    def found(names, root):
        for name in names:
            (tmp_path / root / name).mkdir(parents=True)
            (tmp_path / root / name / "init.txt").touch()
        return [len(lasher.find(tmp_path / root, split)) for split in ("test", "train")]

    own = [f"own{number}" for number in range(249)]
    assert found([*own, lasher.official_names()[0]], "mine") == [250, 250]
    assert found([*own, *lasher.official_names()], "flat") == [245, 249]
