"""Training replaces finished work only when told to, never leaves stale weights, and ends on an error."""

import itertools
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from test_training import train, weights_in, write_config

from pura.datasets.synthetic import write_sequence
from pura.parameter.trained import TrainedWeights
from pura_train.trainer import Trainer

FILES = TrainedWeights("config", Path("out"))
ENCODER = """
import pura
from pura.models.encoders.vit import VitEncoder

@pura.register_encoder("edited")
class Edited(VitEncoder):
    version = {}
"""


@pytest.fixture
def config():
    return write_config(Path("config.yaml"), (2, 1))


def are_equal(first, second):
    return all(torch.equal(value, second[key]) for key, value in first.items())


def test_weights_without_their_progress_are_kept(config, dataset, capsys):
    assert train(config, dataset, "out") == 0
    before = FILES.final(1).read_bytes()
    for path in FILES.folder.glob("*.resume"):
        path.unlink()
    assert train(config, dataset, "out") == 0
    shutil.rmtree(dataset / "alley")
    assert train(config, dataset, "out") == 1
    assert "add --overwrite" in capsys.readouterr().err
    assert FILES.final(1).read_bytes() == before
    assert train(config, dataset, "out", "--overwrite") == 0
    assert FILES.final(1).read_bytes() != before


def test_a_longer_stage_one_is_tested_in_place_of_the_earlier_stage_two(config, generated):
    assert train(config, generated, "out") == 0
    earlier = FILES.final(2).read_bytes()
    assert train(config, generated, "out", "--stage", 1, "--set", "train.stage1.epochs=2") == 0
    assert FILES.find() == FILES.final(1)
    assert [path.read_bytes() for path in FILES.folder.glob("earlier_*/stage2.safetensors")] == [earlier]


def test_starting_weights_are_known_by_their_content(config, generated, tiny, capsys):
    for folder in ("a", "b"):
        shutil.copytree(tiny.parent, folder)
    assert train(config, generated, "out", "--init", "a/tiny.safetensors") == 0
    assert train(config, generated, "out", "--init", "b/tiny.safetensors") == 0
    shutil.copy(FILES.final(1), "a/tiny.safetensors")
    assert train(config, generated, "out", "--init", "a/tiny.safetensors") == 1
    assert "starting weights has changed" in capsys.readouterr().err


def test_an_edited_encoder_is_not_taken_for_trained(config, generated, capsys):
    flags = "--plugin", "edited_encoder.py", "--set", "model.encoder=edited"
    Path("edited_encoder.py").write_text(ENCODER.format(1))
    assert train(config, generated, "out", *flags) == 0
    Path("edited_encoder.py").write_text(ENCODER.format(2))
    assert train(config, generated, "out", *flags) == 1
    assert "the encoder's code has changed" in capsys.readouterr().err


@pytest.mark.slow
def test_training_that_dies_at_any_write_never_passes_for_a_run_on_other_data(config, dataset, monkeypatch):
    def replace(path, target):
        if next(writes) < 0:
            raise KeyboardInterrupt
        return usual(path, target)

    usual = Path.replace
    shutil.copytree(dataset, "other", ignore=shutil.ignore_patterns("alley"))
    assert train(config, "other", "fresh") == 0
    for dies_at in itertools.count():
        shutil.rmtree("out", ignore_errors=True)
        writes = itertools.count(dies_at - 1, -1)
        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", replace)
            code = train(config, dataset, "out")
        if train(config, "other", "out"):
            assert train(config, "other", "out", "--overwrite") == 0
        assert are_equal(weights_in(Path("out"), 2), weights_in(Path("fresh"), 2))
        if code == 0:
            break
    assert dies_at > 3


def test_a_cut_image_in_validation_is_left_out(config, capsys):
    for seed in range(2):
        write_sequence(Path("data", f"walk{seed}"), 8, seed)
        cut = sorted(Path("data", f"walk{seed}", "visible").iterdir())[3]
        cut.write_bytes(cut.read_bytes()[:2000])
    assert train(config, "data", "out", "--stage", 1, "--set", "train.tracked_frames=6") == 0
    assert "left out of validation" in capsys.readouterr().err


def test_a_full_gpu_names_the_micro_batch(config, generated, monkeypatch, capsys):
    def full(*arguments):
        raise torch.cuda.OutOfMemoryError

    monkeypatch.setattr(Trainer, "_act", full)
    assert train(config, generated, "out") == 1
    assert "--set train.stage1.micro_batch=2" in capsys.readouterr().err


@pytest.mark.slow
def test_a_rank_that_fails_ends_the_run_with_its_own_error(config, generated):
    Path("failing.py").write_text(
        "import time, torch\n"
        "def run(settings):\n"
        "    torch.distributed.destroy_process_group = lambda: time.sleep(600)  # as NCCL may\n"
        "    if settings.world.rank:\n"
        "        raise OSError(28, 'No space left on device')\n"
        "    time.sleep(600)\n"
    )
    command = [sys.executable, "-m", "pura_train", "--script", "failing.py", "--config", config]
    command += ["--data_dir", generated, "--mode", "multiple", "--nproc_per_node", "2"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode
    assert "error: No space left on device" in done.stderr
