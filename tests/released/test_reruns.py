"""What a release left half done is resumed, and what it finished is kept."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import close, results_of
from seeded import seeded_classifier, write_classification_inputs, write_seeded_weights

import pura
import pura_train.cli
from pura.config import load_config
from pura.models.checkpoint import read_record_of, read_safetensors
from pura.parameter.pura import parameters
from pura.parameter.trained import TrainedWeights
from pura.records import file_digest

HERE = Path(__file__).parent
DATA = "--dataset_name", "rgbt234", "--data_dir", "data"


def unpack(release):
    """With a second sequence, which its half-finished runs lack."""
    for name in dict.fromkeys(("v1", release)):
        shutil.copytree(HERE / name, ".", dirs_exist_ok=True)
    shutil.copytree("data/walk", "data/wander")


def forget(folder, name):
    for path in list(Path(folder).rglob(f"{name}*")):
        path.unlink()


def test_the_first_releases_finished_run_is_kept_but_not_added_to(pura_command):
    unpack("v1")
    # Seeded weights stand in for that release's, so the record gets their digest.
    write_seeded_weights(HERE / "v1" / "small_shapes.json", "first.safetensors")
    record = Path("small_results/run.json")
    record.write_text(record.read_text().replace("11fb43a5113ef1dd", file_digest(Path("first.safetensors"))))
    command = (
        "test",
        "pura",
        "small",
        "--checkpoint",
        "first.safetensors",
        "--tta",
        "pura",
        *DATA,
        "--results_dir",
        "small_results",
    )
    assert "1 of 1 sequences are already finished" in pura_command(*command, "--sequence", "walk").err
    pura_command(*command, fails="1 more sequences cannot be added; to track them all again")
    assert results_of("small_results") == results_of(HERE / "v1" / "small_results")


def test_the_first_releases_half_finished_test_and_comparison_go_on(pura_command):
    unpack("v1")
    again = pura_command("test", "pura", "tiny.yaml", *DATA, "--corruption", 1, "--results_dir", "results")
    assert "1 of 2 sequences are already finished" in again.err
    assert len(results_of("results")) == 2
    grid = "--methods", "pura", "--severities", 0, "--persistent", "--results_dir", "comparison"
    assert "1 of 2 sequences are already" in pura_command("compare", "--config", "tiny.yaml", *DATA, *grid).err
    close(*map(np.loadtxt, Path("comparison/runs/severity0/pura_seed0/rgbt234").glob("wa*[kr].txt")), 0.02)


def test_a_run_of_the_second_releases_auto_is_scored_and_goes_on_as_early_bn(pura_command):
    unpack("v2")
    assert "MSR" in pura_command("analyze", "results", *DATA).out
    forget("results", "wander")
    command = "test", "pura", "tiny.yaml", *DATA, "--results_dir", "results", "--tta"
    pura_command(*command, "auto", fails="the method was early_bn, now auto")
    assert "1 of 2 sequences are already" in pura_command(*command, "early_bn").err
    close(np.loadtxt("results/wander.txt"), np.loadtxt(HERE / "v2/results/wander.txt"), 0.02)


def test_a_run_of_the_second_releases_small_is_kept_but_not_added_to(pura_command):
    unpack("v2")
    command = "test", *DATA, "--results_dir", "small_results", "--tta", "early_bn"
    pura_command(*command, fails="test.fast_backbone was True")
    command += "--set", "test.fast_backbone=true"
    assert "1 of 1 sequences are already finished" in pura_command(*command, "--sequence", "walk").err
    pura_command(*command, fails="1 more sequences cannot be added")
    assert results_of("small_results") == results_of(HERE / "v2" / "small_results")


def test_the_second_releases_comparison_is_scored_as_it_was(pura_command):
    unpack("v2")
    then = json.loads(Path("comparison/scores.json").read_text())["scores"]["severity0"]["all"]
    pura_command("analyze", *(f"comparison/runs/severity0/{name}" for name in then), *DATA, "--json", "now.json")
    now = json.loads(Path("now.json").read_text())
    assert len(then) == 2
    for name, entry in then.items():
        assert now[name]["sequences"] == entry["sequences"]


def test_the_third_releases_results_are_kept_and_only_an_unchanged_method_adds_to_them(pura_command):
    unpack("v3")
    command = "test", "pura", "tiny.yaml", *DATA, "--tta"
    assert "1 of 2 sequences are already" in pura_command(*command, "pura", "--results_dir", "pura_results").err
    close(np.loadtxt("pura_results/wander.txt"), np.loadtxt("pura_results/walk.txt"), 0.02)
    of_auto = *command, "auto", "--results_dir", "auto_results"
    pura_command(*of_auto, fails="another release's auto gave other results, so 1 more sequences cannot be added")
    assert "1 of 1 sequences are already finished" in pura_command(*of_auto, "--sequence", "walk").err
    assert results_of("auto_results") == results_of(HERE / "v3/auto_results")
    assert "MSR" in pura_command("analyze", "auto_results", *DATA, "--allow_partial").out


def test_the_fourth_releases_results_are_added_to_until_a_frame_changes(pura_command):
    unpack("v4")
    command = "test", "pura", "tiny.yaml", *DATA, "--tta", "pura", "--results_dir", "pura_results"
    assert "1 of 2 sequences are already" in pura_command(*command).err
    close(np.loadtxt("pura_results/wander.txt"), np.loadtxt("pura_results/walk.txt"), 0.02)
    shutil.copy(*sorted(Path("data/walk/visible").iterdir())[:2])
    assert "its frames have changed" in pura_command(*command).err


def test_the_fourth_releases_run_from_a_file_resumes_from_a_copy_of_that_file(capsys):
    unpack("v4")
    command = ["--config", "tiny.yaml", "--data_dir", "data/walk", "--save_dir", "from_file", "--stage", "1"]
    assert pura_train.cli.main([*command, "--init", shutil.copy("tiny.safetensors", "copy.safetensors")]) == 0
    assert "2 of 2 steps are already done" in capsys.readouterr().err


@pytest.mark.parametrize("release", ["v3", "v4"])
def test_a_later_releases_onnx_folder_gives_the_same_boxes(pura_command, release):
    unpack(release)
    assert "1 of 2 sequences" in pura_command("test", "--onnx", "onnx", *DATA, "--results_dir", "onnx_results").err
    close(np.loadtxt("onnx_results/wander.txt"), np.loadtxt("onnx_results/walk.txt"), 0.02)


@pytest.mark.parametrize("method", ["auto", "levels", "early_bn", "pura"])
def test_the_third_releases_tracker_states_load(method):
    unpack("v3")
    saved = torch.load("adapter_states.pt", weights_only=True)[method]
    adapter = pura.load_tracker("tiny.yaml", method).adapter
    adapter.load_state_dict(saved)
    torch.testing.assert_close(adapter.state_dict()["tensors"], saved["tensors"], rtol=0, atol=0)


@pytest.mark.parametrize("release", ["v1", "v2", "v3", "v4"])
def test_stage_2_resumes_and_stage_1s_file_is_left_alone(release, capsys):
    unpack(release)
    first = TrainedWeights("tiny", Path("stage2_begun")).final(1)
    digest = file_digest(first)
    command = ["--config", "tiny.yaml", "--data_dir", "data/walk", "--save_dir", "stage2_begun"]
    for done in (1, 2):
        assert pura_train.cli.main([*command, "--set", "train.stage2.epochs=2"]) == 0
        assert f"stage 2: {done} of 2 steps are already done" in capsys.readouterr().err
        assert file_digest(first) == digest
    assert read_record_of(first.with_stem("stage2"))["steps"] == 2


def test_the_second_releases_stage_1_resumes_to_its_weights():
    unpack("v2")
    command = ["--config", "tiny.yaml", "--data_dir", "data/walk", "--save_dir", "stage1_begun", "--stage", "1"]
    assert pura_train.cli.main(command) == 0
    found, expected = (read_safetensors(TrainedWeights("tiny", Path(f"stage{at}_begun")).final(1)) for at in (1, 2))
    close(found["box_head.size.1.weight"], expected["box_head.size.1.weight"], 2e-4)


@pytest.mark.parametrize("name", ["v1/small.yaml", "v2/small_v1.yaml"])
def test_a_copy_of_the_first_small_asks_for_weights(name):
    with pytest.raises(pura.PuraError, match="give --checkpoint"):
        parameters(shutil.copy(HERE / name, "mine.yaml"))


def test_a_copy_of_small_runs_with_the_weights_that_it_was_written_for():
    params = parameters(shutil.copy(HERE / "v2/small.yaml", "mine.yaml"))
    assert (params.config.model.encoder, file_digest(params.checkpoint)) == ("gated", "8e1347a9487f69f5")
    pura.load_tracker("mine.yaml").initialize(np.full((99, 99, 6), 9, np.uint8), {"init_bbox": [9, 9, 30, 30]})


@pytest.mark.parametrize(
    ("copy", "shipped"),
    [
        ("v2/small.yaml", "small"),
        ("v1/vitb_256.yaml", "vitb_256"),
        ("v2/vitb_256.yaml", "vitb_256"),
        ("v2/vitb_256_authors.yaml", "vitb_256_authors"),
    ],
)
def test_a_shipped_name_keeps_its_architecture(copy, shipped):
    assert load_config(HERE / copy).model == load_config(shipped).model


@pytest.mark.parametrize(
    ("saved_by", "method"), [("auto", "early_bn"), *((one, one) for one in ("auto", "pura", "adabn", "tent"))]
)
def test_the_second_releases_adapter_states_go_on(saved_by, method):
    saved, (network, batches) = torch.load(HERE / "v2/adapter_states.pt", weights_only=True), seeded_classifier()
    pura.adapt(network, method).load_state_dict(saved[saved_by]["state"])
    close(torch.stack([network(0.2 * x) for x in batches[4:]]), saved[saved_by]["next"], 1e-4)


def test_the_state_of_the_second_releases_small_loads():
    saved = torch.load(HERE / "v2/adapter_states.pt", weights_only=True)["small"]
    adapter = pura.load_tracker("small", "early_bn").adapter
    adapter.load_state_dict(saved)
    assert adapter.signals()["shift"] == float(saved["tensors"]["shift"]) > 1


def test_the_second_releases_onnx_folder_goes_on(pura_command):
    unpack("v2")
    assert "1 of 2 sequences" in pura_command("test", "--onnx", "onnx", *DATA, "--results_dir", "onnx_results").err
    close(np.loadtxt("onnx_results/wander.txt"), np.loadtxt("onnx_results/walk.txt"), 0.02)


@pytest.mark.slow
def test_the_second_releases_classification_is_reused_except_for_ttac(pura_command):
    unpack("v2")
    write_classification_inputs(HERE / "v1/resnet20_shapes.json")
    (gaussians,) = Path("classification/source").iterdir()
    assert read_safetensors(gaussians)["means"].shape == (11, 64)
    command = "--model", "resnet20", "--checkpoint", "net.safetensors", "--data", "data.npz", "--clean_data", "data.npz"
    grid = "--imbalance", 2, "--batch_size", 16, "--domains", "contrast", "--method", "none", "ttac"
    said = pura_command("classify", *command, *grid, "--results_dir", "classification", "--json", "now.json").err
    assert "none is already finished" in said
    assert "ttac is already" not in said
    assert "computing the gaussians" in said
    now, then = (json.loads(Path(name).read_text()) for name in ("now.json", "classification/errors.json"))
    assert now["none"] == then["none"]
