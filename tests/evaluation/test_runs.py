import errno
import json
import pathlib
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import filelock
import numpy as np
import pytest
import torch
from helpers import results_of

import pura
from pura.datasets.registry import BENCHMARKS
from pura.devices import choose_device
from pura.evaluation.run import Run
from pura.files import one_writer
from pura.naming import parse_tracker
from pura.scoring.metrics import overlap


@pytest.fixture
def run(pura_command, tiny, dataset):
    def test(*more, into="out", fails=None):
        folder = ["--results_dir", into] if into else []
        return pura_command(
            "test", "pura", tiny, "--dataset_name", "rgbt234", "--data_dir", dataset, *folder, *more, fails=fails
        )

    return test


def cut_in_half(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def test_a_row_a_frame_and_a_rerun_does_only_what_is_missing(run, tmp_path, dataset):
    run()
    boxes, first = np.loadtxt("out/bridge.txt", delimiter="\t"), results_of("out")
    assert boxes.shape == (12, 4)
    assert len(np.loadtxt("out/bridge_time.txt")) == 12
    assert (boxes % 1).any()
    assert boxes[0].tolist() == np.loadtxt(dataset / "bridge" / "visible.txt", delimiter=",")[0].tolist()
    cut_in_half(tmp_path / "out" / "alley.txt")
    assert "2 of 3 sequences are already finished" in run().err
    assert results_of("out") == first


@pytest.mark.parametrize(
    "change", [("--tta", "none"), ("--corruption", 1), ("--set", "test.window=0"), ("--tta", "pura:momentum=0.9")]
)
def test_other_settings_never_mix_or_overwrite(run, change):
    run("--sequence", "alley")
    before = results_of("out")
    run(*change, fails="made with other settings")
    assert results_of("out") == before
    run(*change, "--overwrite", "--sequence", "corner")
    assert list(results_of("out")) == ["corner.txt"]


def test_default_folders_differ_by_settings(run, tmp_path):
    for more in ([], ["--tta", "none"], ["--corruption", 2, "--seed", 1], ["--runid", 3], ["--set", "test.window=0"]):
        run("--sequence", "corner", *more, into=None)
    names = {path.parts[-3] for path in tmp_path.glob("output/test/tracking_results/pura/*/rgbt234/corner.txt")}
    assert len(names) == 5
    assert names > {"tiny_pura", "tiny_none", "tiny_pura_severity2_seed1", "tiny_pura_003"}


def test_someone_elses_results_are_left_alone(run, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "alley.txt").write_text("theirs")
    run(fails="unknown origin")
    assert results_of("out") == {"alley.txt": "theirs"}


@pytest.mark.slow
def test_workers_machines_and_lmdb_give_the_same_files(run, pura_command, dataset, monkeypatch):
    settings = "--tta", "tent", "--corruption", 2
    run(*settings, into="one")
    pura_command("pack", "--data_dir", dataset)
    assert "0 files added" in pura_command("pack", "--data_dir", dataset).out
    shutil.rmtree(dataset)
    run(*settings, "--use_lmdb", 1, "--threads", 2, into="two")
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("RANK", "1")
    # Another process holds the longest sequence, and is lost once this one has done all the rest.
    Path("ranks/.claims").mkdir(parents=True)
    holds, seen = threading.Event(), []

    def be_lost():
        with filelock.FileLock("ranks/.claims/bridge.lock"):
            holds.set()
            while len(results_of("ranks")) < 2:
                time.sleep(0.01)
            seen.extend(results_of("ranks"))

    threading.Thread(target=be_lost, daemon=True).start()
    holds.wait()
    run(*settings, "--use_lmdb", 1, into="ranks")
    assert sorted(seen) == ["alley.txt", "corner.txt"]
    assert results_of("one") == results_of("two") == results_of("ranks")


DAMAGE = {
    "cut short": lambda folder: cut_in_half(folder / "infrared" / "00003i.jpg"),
    "8 visible frames but 7 thermal": lambda folder: (folder / "infrared" / "00003i.jpg").unlink(),
    "is empty": lambda folder: (folder / "visible.txt").write_text("0,0,0,0\n" * 8),
    "outside": lambda folder: (folder / "visible.txt").write_text("900,0,9,9\n" * 8),
    "over twice": lambda folder: (folder / "visible.txt").write_text("0,0,1e9,1e9\n" * 8),
    "line 2": lambda folder: (folder / "visible.txt").write_text("1,2,3,4\n1,2\n"),
}


@pytest.mark.parametrize("problem", DAMAGE)
def test_a_bad_sequence_is_named_and_the_rest_still_run(run, pura_command, dataset, problem):
    DAMAGE[problem](dataset / "alley")
    assert "alley" in run(fails=problem).errors[0]
    assert sorted(results_of("out")) == ["bridge.txt", "corner.txt"]
    assert problem in pura_command("check", "--dataset_name", "rgbt234", "--data_dir", dataset, fails="1 problem ").out


def test_check_lists_every_problem(pura_command, dataset):
    command = "check", "--dataset_name", "rgbt234", "--data_dir", dataset
    assert "no problems" in pura_command(*command).out
    for name, problem in (("alley", "cut short"), ("alley", "is empty"), ("bridge", "cut short"), ("corner", "line 2")):
        DAMAGE[problem](dataset / name)
    assert len(pura_command(*command, fails="4 problems").out.splitlines()) == 4


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["--tta", "tnet"], "did you mean 'tent'"),
        (["--tta", "lame"], "classifiers only"),
        (["--set", "tta.options.pura.intervall=3"], "did you mean 'interval'"),
        (["--sequence", "ally"], "did you mean 'alley'"),
        (["--coruption", "1"], "unrecognized arguments"),
        (["--checkpoint", "gone.pth.tar"], "gone.pth.tar"),
        (["--use_lmdb", "1"], "pura pack"),
        (["--set", "test.cuda_graph=true", "--num_gpus", "0"], "needs a GPU"),
    ],
)
def test_a_wrong_option_is_one_line(run, more, message):
    assert len(run(*more, fails=message).errors) == 1


def test_a_full_disk_is_one_line_and_leaves_no_half_file(run, tmp_path, monkeypatch):
    def fill(path, content):
        if "alley" in path.name:
            write(path, content[:3])
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, content)

    write = pathlib.Path.write_bytes
    monkeypatch.setattr(pathlib.Path, "write_bytes", fill)
    run(fails="No space left on device")
    assert not list(tmp_path.glob("out/**/*alley*"))
    assert len(results_of("out")) == 2


def test_a_users_class_runs_and_adapts(pura_command, tmp_path, dataset, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "my_tracker.py").write_text("""
import torch
class Drifter:
    def __init__(self, step):
        self.step, self.head = float(step), torch.nn.BatchNorm1d(6).eval()
    def initialize(self, image, info):
        self.box = info["init_bbox"]
    def track(self, image):
        return {"target_bbox": [self.step, self.head(torch.tensor(image[0]).float()).mean().item(), 5, 5]}
""")
    command = "test", "my_tracker:Drifter", 7, "--dataset_name", "rgbt234", "--data_dir", dataset
    pura_command(*command, "--results_dir", "plain")
    pura_command(*command, "--results_dir", "adapted", "--tta", "bn", "--module", "head")
    plain, adapted = (np.loadtxt(f"{name}/alley.txt")[1] for name in ("plain", "adapted"))
    assert plain[0] == 7
    assert plain[1] > 50
    assert adapted[1] == 0
    pura_command("test", "my_tracker:Gone", *command[2:], fails="package.module:Class")


def test_compare_runs_the_grid_once_and_reports(pura_command, tiny, generated, tmp_path):
    command = ["compare", "--config", tiny, "--dataset_name", "rgbt234", "--data_dir", generated / "corner"]
    command += ["--results_dir", "grid", "--methods", "none", "pura", "pura_update", "--severities", 0, "--seeds", 0, 1]
    command += ["--persistent", 3]
    assert "persistent3" in pura_command(*command).out
    assert len(list(tmp_path.glob("grid/runs/*/*/rgbt234/corner.txt"))) == 3 * (1 + 2)
    costs = json.loads((tmp_path / "grid" / "scores.json").read_text())["costs"]
    assert [costs[name]["updated_share"] for name in ("none", "pura")] == [0, 1]
    assert (tmp_path / "grid" / "report" / "adaptation.png").exists()
    assert "9 of 9 sequences are already finished" in pura_command(*command).err


def test_changed_images_are_tracked_again(run, dataset):
    run()
    shutil.copy(dataset / "bridge" / "visible" / "00009v.jpg", dataset / "alley" / "visible" / "00002v.jpg")
    printed = run().err
    assert "alley: its frames have changed" in printed
    assert "2 of 3 sequences are already finished" in printed


def test_results_say_what_made_them_and_survive_a_run_that_cannot_start(run, tmp_path):
    run("--sequence", "corner")
    (made_with,), before = json.loads((tmp_path / "out" / "run.json").read_text())["made_with"], results_of("out")
    assert made_with.keys() == {"pura", "torch", "device", "precision", "tf32"}
    assert not made_with["tf32"]
    (tmp_path / "cut.safetensors").write_bytes(b"cut")
    torch.save({"net": {"other": torch.ones(1)}}, "other.pth")
    run("--overwrite", "--checkpoint", "cut.safetensors", fails="cut short")
    run("--overwrite", "--checkpoint", "other.pth", fails="another architecture")
    with one_writer(tmp_path / "out"):
        run("--overwrite", "--tta", "none", fails="another command is writing here")
    assert results_of("out") == before


def test_a_jittered_first_box_is_seeded_and_near(generated):
    sequence = BENCHMARKS["rgbt234"].open(generated / "alley")
    boxes = np.array(
        [Run(parse_tracker("small"), "rgbt234", jitter=draw).first_box(sequence) for draw in (*range(50), 1)]
    )
    assert len(np.unique(boxes, axis=0)) == 50
    assert overlap(boxes, sequence.labels.boxes[0, 0]).min() > 0.85


@pytest.mark.slow
def test_workers_end_with_a_killed_command(generated, tmp_path):
    (tmp_path / "slow.py").write_text("""
import os, time
class Slow:
    def initialize(self, image, info):
        open(f"{os.getpid()}.pid", "w").close()
        time.sleep(60)
    track = initialize
""")
    command = "test", "slow:Slow", "--dataset_name", "rgbt234", "--data_dir", generated, "--threads", "2"
    with subprocess.Popen([sys.executable, "-m", "pura", *command], stderr=subprocess.PIPE) as process:
        while not list(tmp_path.glob("*.pid")) and process.poll() is None:
            time.sleep(0.05)
        process.kill()
        process.communicate(timeout=30)  # the pipe closes once every worker has gone
    assert list(tmp_path.glob("*.pid"))


def test_a_gpu_that_is_counted_but_not_usable_is_not_chosen(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(pura.PuraError, match="no device cuda"):
        choose_device("cuda")
