import importlib.metadata
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, close, engine_of, python, require_backbone

import pura
from pura.cli.main import main
from pura.datasets.synthetic import generate
from pura.deploy.spec import ExportedTracker
from pura.engine.requests import Search, Start, TemplateCrop
from pura.evaluation.test_sets import open_benchmark
from pura.parameter.pura import parameters
from pura.scoring.metrics import overlap
from pura.tracker.crops import Region
from pura.tracker.own import OwnTracker


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("onnx")
    assert main(["onnx", "--tta", "auto", "--output_dir", str(folder)]) == 0
    return folder


@pytest.mark.slow
def test_the_exported_statistics_follow_torchs_over_100_crops(tiny, pura_command):
    pura_command("onnx", "--config", tiny, "--tta", "pura", "--output_dir", "out")
    engines = [engine_of(pura.load_tracker(*name, device="cpu")) for name in (["out"], [tiny, "pura"])]
    for index, (visible, thermal, box) in enumerate(generate(101, seed=1)):
        frame, region = pura.join_modalities(visible, thermal), Region.around(box, 2)
        search = Region.around(box, 4).cut(frame, 64)
        for engine in engines:
            if index:
                engine.locate([Search(0, search, (0, 1), 0.5, True)])
            else:
                template = TemplateCrop(region.cut(frame, 32), box[2:] / region.side)
                engine.start(Start(0, template, search, box, ("visible", "thermal"), resets=True))
    assert engines[0].updates(0) == 100
    assert engines[1].adapter.trace()["drift"] > 0.05
    for name in ("theta", "anchor", "momentum"):
        close(engines[0].held[0].state[name], engines[1].adapter.state[name], 1e-3)


@pytest.mark.parametrize("streams", [1, 2])
@pytest.mark.slow
def test_small_gives_the_same_boxes_on_both_runtimes_as_the_light_fails(exported, streams):
    made = list(generate(40, seed=1))[16:30]
    frames, results = (
        [pura.join_modalities(visible, thermal if streams == 2 else None) for visible, thermal, _ in made],
        [],
    )
    for tracker in (
        pura.load_onnx_tracker(exported, threads=1),
        pura.load_tracker("small", "auto", device="cpu"),
    ):
        tracker.initialize(frames[0], {"init_bbox": made[0][2]})
        results.append(
            [[*tracker.track(frame)["target_bbox"], tracker.adapter.signals()["shift"]] for frame in frames[1:]]
        )
        assert tracker.updates
    close(*results, 0.2)


def without_the_full_install():
    """Code that hides every package which requirements-onnx.txt does not name."""

    def names(requirements):
        return {re.match(r"[\w-]+", line)[0] for line in requirements if line[0] != "#"}

    everything = names(line for line in importlib.metadata.requires("pura-rgbt") if "extra" not in line)
    absent = sorted(everything - names((ROOT / "requirements-onnx.txt").read_text().splitlines()))
    assert "torch" in absent
    return f"import sys; sys.modules.update(dict.fromkeys({absent}))\n"


def test_an_opencv_tracker_is_adapted_without_torch():
    code = """
import cv2, pura
from pura.datasets.synthetic import generate
from pura.cli.main import main
visible, _, box = next(generate(2, 0))
tracker = pura.adapt_tracker(cv2.TrackerMIL.create())
tracker.init(visible, tuple(map(round, box)))
print(tracker.update(visible // 12)[0], tracker.updates, tracker.adapter.signals()["gain"] > 4)
sys.stderr = sys.stdout
main(["test", "--dataset_name", "custom", "--data_dir", "."])
"""
    adapted, refused = python("-c", without_the_full_install() + code).splitlines()
    assert adapted == "True 1 True"
    assert "which this installation lacks" in refused


def test_own_footage_on_onnx_runtime_needs_only_the_light_install(exported, generated):
    code = without_the_full_install() + "from pura.cli.main import main; print(main(sys.argv[1:]))"
    footage = "--thermal", generated / "corner" / "infrared", "--box", "40,130,20,60"
    assert python("-c", code, "track", "--onnx", exported, *footage).endswith("\n0\n")


def test_what_cannot_be_exported_or_run_is_named(exported, tmp_path, pura_command):
    pura_command("onnx", "--tta", "tent", fails="tent cannot be exported")
    shutil.copy(exported / "template.onnx", shutil.copytree(exported, tmp_path / "mixed") / "step.onnx")
    with pytest.raises(pura.PuraError, match="step.onnx: missing, damaged or from another export"):
        pura.load_onnx_tracker("mixed")


@pytest.mark.slow
@pytest.mark.parametrize(("config", "flags"), [("small", ["--int8"]), ("tiny", []), ("base", []), ("vitt", [])])
def test_an_export_follows_a_real_target_as_torch_does(real_data, pura_command, config, flags):
    if config == "base":
        require_backbone()
    pura_command("onnx", "--config", config, *flags, "--output_dir", "out")
    (sequence,), _ = open_benchmark(real_data / "GTOT" / "Quarreling", "gtot")
    first, *later = sequence.shortened(12).frames()
    labels, tracks = sequence.labels.boxes[0, :12], []
    for tracker in (pura.load_tracker("out"), pura.load_tracker(config, device="cpu")):
        tracker.initialize(first, {"init_bbox": labels[0]})
        tracks.append(np.array([tracker.track(frame)["target_bbox"] for frame in later]))
        assert overlap(tracks[-1], labels[1:]).min() > 0.6
    assert overlap(*tracks).min() > (0.85 if flags else 0.98)
    assert (b"QuantizeLinear" in Path("out/step.onnx").read_bytes()) == bool(flags)


@pytest.mark.slow
def test_an_export_runs_as_its_experiment_does(tiny, dataset, pura_command, monkeypatch):
    export = "onnx", "--config", tiny, "--set", "test.first_box=init", "--output_dir", "out"
    pura_command(*export)
    pura_command(*export, fails="add --overwrite")
    (dataset / "corner" / "init.txt").write_text("100,100,50,50\n" * 6)
    test = "--onnx", "out", "--dataset_name", "rgbt234", "--data_dir", dataset, "--sequence", "corner"
    pura_command("test", "pura", "base", *test, fails="an export of tiny, not of base")
    pura_command("test", "pura", tiny, *test, "--results_dir", "onnx")
    pura_command("test", "pura", tiny, *test[2:], "--results_dir", "torch", "--set", "test.first_box=init")
    close(np.loadtxt("onnx/corner.txt"), np.loadtxt("torch/corner.txt"), 0.1)
    assert ExportedTracker(Path("out")).device_used("cuda:0") == "cpu"
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    session, _ = engine_of(pura.load_onnx_tracker("out")).sessions[2]
    assert session.get_session_options().intra_op_num_threads == 1


@pytest.mark.slow
def test_an_export_knows_its_training_sequences(exported):
    assert ExportedTracker(exported).trained_on() == OwnTracker(parameters("small")).trained_on() != {}
