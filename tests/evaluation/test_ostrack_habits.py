"""OSTrack's command lines, the recorded folders, and testing what was just trained."""

import json
import shlex
import shutil
from pathlib import Path

import pytest
import torch
import yaml
from helpers import TINY

import pura_train.cli
from pura.cli.common import without_debug_level
from pura.datasets.registry import canonical_name
from pura.errors import PuraError
from pura.models.checkpoint import read_weights
from pura.parameter.pura import parameters
from pura.parameter.trained import TrainedWeights
from pura.records import file_digest


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("lasher_test", "lasher"),
        ("LasHeR_testingset", "lasher"),
        ("GOT-10k", "got10k"),
        ("got10k_val", "got10k"),
        ("got10k_test", "got10k_test"),
        ("VTUAVST", "vtuav"),
        ("VTUAV-LT", "vtuav_lt"),
        ("uav", "uav123"),
        ("OTB100", "otb"),
    ],
)
def test_other_code_bases_names_for_a_benchmark(typed, name):
    assert canonical_name(typed) == name


def test_a_training_split_is_never_taken_for_the_test_split():
    assert canonical_name("lasher_train", "train") == "lasher"
    with pytest.raises(PuraError, match="unknown data set"):
        canonical_name("lasher_train")


@pytest.mark.parametrize(
    ("typed", "words"),
    [("a --debug 0 b", "a b"), ("--debug=0", ""), ("--debug 2 a", "--debug a"), ("--debug pura", "--debug pura")],
)
def test_debug_takes_ostracks_level(typed, words):
    assert without_debug_level(typed.split()) == words.split()


def test_recorded_folders_serve_every_command_below_them(pura_command, generated, tiny, tmp_path, monkeypatch):
    shutil.copytree(generated / "corner", "data/RGBT234/corner")
    shutil.copytree(generated / "alley", "elsewhere/alley")
    pura_command("paths", "--workspace_dir", ".", "--data_dir", "./data", "--save_dir", "./saved")
    pura_command("paths", "--datasets", "LasHeR=elsewhere")
    monkeypatch.chdir("data")
    for dataset in ("rgbt234", "lasher_test"):
        pura_command("test", "pura", tiny, "--dataset", dataset, "--threads", 0, "--num_gpus", 0, "--debug", 0)
    found = tmp_path.glob("saved/test/tracking_results/pura/tiny_pura/*/*r*.txt")
    assert {path.name for path in found} == {"corner.txt", "corner_time.txt"}
    assert (tmp_path / "saved/test/tracking_results/pura/tiny_pura/lasher/alley.txt").exists()

    (tmp_path / "pura.local.yaml").write_text("data_dirs: x")
    pura_command("test", "pura", tiny, "--dataset", "rgbt234", fails="pura.local.yaml: data_dirs")


@pytest.mark.parametrize(
    "words",
    [
        "out --dataset rgbt234 rgbt210",
        "out --dataset_name rgbt234,rgbt210",
        "--dataset_name rgbt234 rgbt210 out",
        "--dataset_name rgbt234 --dataset_name rgbt210 out",
    ],
)
def test_analyze_takes_lists_as_compare_does(pura_command, generated, words):
    for dataset in ("rgbt234", "rgbt210"):
        Path("out", dataset).mkdir(parents=True)
        shutil.copy(generated / "corner" / "init.txt", f"out/{dataset}/corner.txt")
    pura_command("analyze", "--data_dir", generated / "corner", "--json", "scores.json", *words.split())
    assert list(json.loads(Path("scores.json").read_text())) == ["rgbt234", "rgbt210"]


def train(generated, *words):
    stage = {"epochs": 3, "samples_per_epoch": 2, "batch_size": 2}
    train = TINY["train"] | {"stage1": stage, "stage2": stage | {"epochs": 1}, "keep_epochs": 2}
    Path("toy.yaml").write_text(yaml.safe_dump(TINY | {"train": train}))
    return pura_train.cli.main(["--config", "toy.yaml", "--data_dir", str(generated), "--save_dir", "run", *words])


def test_an_epoch_is_tested_without_repeating_the_architecture(pura_command, generated):
    changes = "model.width=16", "model.search_factor=3", "train.lora_rank=2"
    assert train(generated, "--script", "pura", "--use_wandb", "0", "--set", *changes) == 0
    files = TrainedWeights("toy", Path("run"))
    assert files.epochs(1) == [2, 3]
    assert files.epochs(2) == [1]
    torch.testing.assert_close(read_weights(files.of_epoch(1, 3)), read_weights(files.final(1)))
    model = parameters("toy.yaml", files.final(2)).config.model
    assert (model.width, model.search_factor) == (16, 3)
    assert parameters("toy.yaml", files.final(2), overrides=["model.search_factor=5"]).config.model.search_factor == 5

    data = "--dataset", "rgbt234", "--data_dir", generated / "corner", "--save_dir", "run"
    for flags, folder, weights in [
        ([], "toy_pura", files.final(2)),
        (["--epoch", 2], "toy_pura_ep0002", files.of_epoch(1, 2)),
        (["--stage", 2, "--epoch", 1], "toy_pura_stage2_ep0001", files.of_epoch(2, 1)),
    ]:
        pura_command("test", "pura", "toy.yaml", *data, *flags)
        assert file_digest(weights) in Path(f"run/test/tracking_results/pura/{folder}/rgbt234/run.json").read_text()
    pura_command("test", "pura", "toy.yaml", *data, "--epoch", 1, fails="choose --epoch from 2, 3")
    pura_command("compare", "--config", "toy.yaml", *data, "--epoch", 3, "--methods", "none", "--severities", 0)
    assert Path("run/compare_ep0003/scores.json").exists()
    assert "stage 2, epoch 1, step 1, train: loss" in Path("run/logs/pura-toy.log").read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--script ostrack", "give --script pura"),
        ("--use_wandb 1", "give 0"),
        ("--mode multi_node", "torchrun"),
        ("--script_prv pura", "add --config_prv"),
        ("--script_prv pura --config_prv other", "other/stage2.safetensors: no such checkpoint"),
        ("--set train.stage1.actor=mine", "--plugin"),
        ("--set 'data.sources=[{kind: cocco}]'", "did you mean 'coco'"),
    ],
)
def test_what_cannot_work_says_what_to_type(generated, capsys, words, message):
    assert train(generated, *shlex.split(words)) == 1
    assert message in capsys.readouterr().err
