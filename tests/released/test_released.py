"""What each release stored still opens.

`v1/` is by commit 4485f65, `v2/` by a174031, `v3/` by b2d559d and `v4/` by 687a8fe.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import close, results_of
from seeded import method_options, seeded_classifier, write_classification_inputs, write_seeded_weights

import pura
import pura_train.cli
from pura.config import load_config
from pura.datasets.synthetic import generate
from pura.models.checkpoint import read_weights
from pura.parameter.trained import TrainedWeights

V1 = Path(__file__).with_name("v1")
DATA = "--dataset_name", "rgbt234", "--data_dir", "data"


@pytest.fixture
def stored(tmp_path):
    shutil.copytree(V1, tmp_path, dirs_exist_ok=True)


def boxes_on_the_synthetic_street(tracker, count):
    frames = [(pura.join_modalities(visible, thermal), box) for visible, thermal, box in generate(count, 0)]
    tracker.initialize(frames[0][0], {"init_bbox": frames[0][1]})
    return np.array([tracker.track(frame)["target_bbox"] for frame, _ in frames[1:]])


def holds(whole, part):
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    if not isinstance(part, dict):
        return whole == part
    return all(key in whole and holds(whole[key], value) for key, value in part.items())


def test_experiment_files_and_weights_give_the_same_boxes(stored, pura_command):
    pura_command("test", "pura", "tiny.yaml", *DATA, "--corruption", 1, "--results_dir", "again")
    close(np.loadtxt("again/walk.txt"), np.loadtxt("results/walk.txt"), 0.02)


def test_the_first_small_network_gives_the_same_boxes(stored):
    write_seeded_weights(V1 / "small_shapes.json", "old.safetensors")
    assert load_config("small.yaml").test.cautious
    for config in ("small.yaml", "small"):
        tracker = pura.load_tracker(config, "pura", "old.safetensors", overrides=["test.cautious=false"])
        close(boxes_on_the_synthetic_street(tracker, 4), np.loadtxt("small_seeded_boxes.txt"), 0.02)
    assert np.isfinite(boxes_on_the_synthetic_street(pura.load_tracker("small", checkpoint="old.safetensors"), 4)).all()


def test_training_resumes_to_the_same_weights(stored, capsys):
    progress = TrainedWeights("tiny", Path("output")).final(1).with_suffix(".resume")
    progress.parent.mkdir(parents=True)
    shutil.copy("stage1.resume", progress)
    assert pura_train.cli.main(["--config", "tiny.yaml", "--data_dir", "data", "--stage", "1"]) == 0
    assert "1 of 2 steps are already done" in capsys.readouterr().err
    found, expected = read_weights(progress.with_suffix(".safetensors")), read_weights(V1 / "tiny.safetensors")
    # Within the one step's learning rate, since its samples are drawn anew.
    close(found["box_head.size.1.weight"], expected["box_head.size.1.weight"], 2e-4)
    optimizer = torch.load(progress, weights_only=True)["states"]["optimizer"]
    assert all(state["step"] == 2 for state in optimizer["state"].values())


@pytest.mark.parametrize("method", torch.load(V1 / "adapter_states.pt", weights_only=True))
def test_an_adapter_goes_on_from_its_saved_state(method):
    saved, (network, batches) = torch.load(V1 / "adapter_states.pt", weights_only=True)[method], seeded_classifier()
    pura.adapt(network, method, **method_options(method, batches)).load_state_dict(saved["state"])
    close(torch.stack([network(x) for x in batches[4:]]), saved["next"], 1e-4)


def test_a_result_folder_is_resumed_and_scored(stored, pura_command):
    again = pura_command("test", "pura", "tiny.yaml", *DATA, "--corruption", 1, "--results_dir", "results")
    assert "1 of 1 sequences are already finished" in again.err
    assert results_of("results") == results_of(V1 / "results")
    assert "MSR" in pura_command("analyze", "results", *DATA).out


def test_a_comparison_is_resumed_to_the_same_scores(stored, pura_command):
    grid = "--methods", "none", "pura", "--severities", 0, "--persistent", "--seeds", 0
    again = pura_command("compare", "--config", "tiny.yaml", *DATA, "--results_dir", "comparison", *grid)
    assert "2 of 2 sequences are already finished" in again.err
    now, then = (json.loads((root / "comparison" / "scores.json").read_text()) for root in (Path(), V1))
    for entry in (one for scores in then["scores"]["severity0"].values() for one in scores.values()):
        for measure in ("precision", "success") * ("difference" in entry):
            entry["difference"][measure] |= {"low": None, "high": None}  # one sequence gives no interval
    assert holds(now, then)


def test_a_classification_run_is_reused_and_repeated(stored, pura_command):
    write_classification_inputs(V1 / "resnet20_shapes.json")
    command = ["classify", "--model", "resnet20", "--checkpoint", "net.safetensors", "--data", "data.npz"]
    command += ["--imbalance", 2, "--batch_size", 16, "--domains", "contrast", "--method", "none", "bn", "tent"]
    assert pura_command(*command, "--results_dir", "classification").err.count("already finished") == 3
    pura_command(*command, "--results_dir", "again")
    for path in Path("classification/runs").iterdir():
        (again,) = Path("again/runs").glob(f"{path.stem.rpartition('_')[0]}_*")
        assert json.loads(again.read_text())["predictions"] == json.loads(path.read_text())["predictions"]


def test_an_lmdb_gives_the_same_boxes(stored, pura_command):
    shutil.rmtree("data")
    pura_command("test", "pura", "tiny.yaml", *DATA, "--corruption", 1, "--use_lmdb", 1, "--results_dir", "again")
    close(np.loadtxt("again/walk.txt"), np.loadtxt("results/walk.txt"), 0.02)


def test_an_onnx_folder_gives_the_same_boxes(stored, pura_command):
    pura_command("test", "--onnx", "onnx", *DATA, "--results_dir", "again")
    close(np.loadtxt("again/walk.txt"), np.loadtxt("onnx_results/walk.txt"), 0.02)
