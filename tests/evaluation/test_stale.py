"""Nothing that a changed input or a dying run leaves behind passes for a finished result."""

import itertools
import json
import random
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from helpers import results_of

import pura.devices
from pura.cli.main import main
from pura.datasets.synthetic import write_sequence
from pura.plugins import code_digest, import_users_module
from pura.scoring.metrics import overlap
from pura.tracker.own import OwnTracker

DATA = "--dataset_name", "rgbt234", "--data_dir", "data"
COMMANDS = {
    "test": ["test", "pura", "CONFIG", *DATA],
    "continual": ["test", "pura", "CONFIG", *DATA, "--continual"],
    "compare": ["compare", "--config", "CONFIG", *DATA, "--methods", "none", "bn", "--severities", "0"],
    "track": ["track", "--config", "CONFIG", "--visible", "data/a/visible", "--box", "40,130,20,60", "--overwrite"],
}


@pytest.fixture
def data():
    for seed, name in enumerate("ab"):
        write_sequence(Path("data", name), 5, seed)
        for path in Path("data", name).glob("*/*.jpg"):  # a changed BMP keeps its size
            cv2.imwrite(str(path.with_suffix(".bmp")), cv2.imread(str(path)))
            path.unlink()


def change_a_frame(rng):
    path = rng.choice(sorted(Path("data").glob("*/visible/*"))[1::5])
    cv2.imwrite(str(path), cv2.imread(str(path))[::-1] // 2 + rng.randrange(100))


def results_under(folder):
    paths = (path for path in Path(folder).rglob("[!.]*") if path.suffix in (".txt", ".csv", ".xml"))
    return {str(path.relative_to(folder)): path.read_text() for path in paths if not path.stem.endswith("_time")}


@pytest.mark.slow
@pytest.mark.parametrize("name", COMMANDS)
def test_a_run_that_dies_at_any_write_ends_as_a_fresh_one(data, tiny, name, monkeypatch):
    def replace(path, target):
        if next(writes) >= dies_at:
            raise KeyboardInterrupt
        return usual(path, target)

    def run(folder):
        return main([str(tiny) if word == "CONFIG" else word for word in COMMANDS[name]] + ["--results_dir", folder])

    monkeypatch.setattr("pura.evaluation.comparison_report.write_comparison", lambda *_: None)
    rng, usual = random.Random(0), Path.replace
    assert run("out") == 0
    for dies_at in itertools.count():
        change_a_frame(rng)
        writes = itertools.count()
        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", replace)
            code = run("out")
        if dies_at % 2:
            change_a_frame(rng)
        shutil.rmtree("fresh", ignore_errors=True)
        assert run("out") == run("fresh") == 0
        assert results_under("out") == results_under("fresh")
        if code == 0:
            break
    assert dies_at > 3


def test_stale_boxes_are_gone_once_a_rerun_has_failed(data, tiny, pura_command, monkeypatch):
    def full_disk(*arguments, **options):
        raise OSError(28, "No space left on device")

    command = "test", "pura", tiny, *DATA, "--results_dir", "out"
    pura_command(*command)
    change_a_frame(random.Random(0))
    monkeypatch.setattr("pura.evaluation.run_folder.write_rows", full_disk)
    pura_command(*command, fails="")
    pura_command("analyze", "out", *DATA, fails="1 missing")


def test_a_changed_init_file_is_tracked_again(data, tiny, pura_command):
    command = "test", "pura", tiny, *DATA, "--results_dir", "out", "--set", "test.first_box=init"
    pura_command(*command)
    before = results_of("out")
    Path("data/a/init.txt").write_text("100,100,50,50\n" * 5)
    assert "1 of 2 sequences are already finished" in pura_command(*command).err
    assert results_of("out")["a.txt"] != before["a.txt"]


def test_names_that_would_share_a_file_are_refused(data, tiny, pura_command):
    Path("data/b").rename("data/a_time")
    pura_command("test", "pura", tiny, *DATA, "--results_dir", "out", fails="would share the file a_time.txt")
    assert not results_of("out")


def test_only_equal_settings_are_repeats(data, tiny, pura_command):
    runs = {"x_001": ["--seed", 1], "x_002": ["--seed", 2], "x_003": ["--tta", "none"]}
    for folder, flags in runs.items():
        pura_command("test", "pura", tiny, *DATA, "--results_dir", folder, *flags)
    pura_command("analyze", *runs, *DATA, "--json", "scores.json")
    methods = [entry["method"] for entry in json.loads(Path("scores.json").read_text()).values()]
    assert methods == ["x_001 + x_002", "x_001 + x_002", "x_003"]
    pura_command("test", "pura", tiny, *DATA, "--results_dir", "x_003", fails="the method was none, now pura")


def test_a_large_comparison_builds_each_tracker_once_and_only_what_was_asked_for(data, tiny, pura_command, monkeypatch):
    built, usual = [], OwnTracker.build
    monkeypatch.setattr(OwnTracker, "build", lambda spec, *rest: built.append(1) or usual(spec, *rest))
    monkeypatch.setattr("pura.evaluation.comparison_report.write_comparison", lambda *_: None)
    methods = f"pura:momentum={[step / 100 for step in range(1, 15)]}"
    pura_command("compare", "--config", tiny, *DATA, "--methods", methods, "--severities", 0)
    assert len(built) == 14
    assert [path.name for path in Path("output/compare/runs").iterdir()] == ["severity0"]


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="torch has this switch since 2.9")
def test_choosing_a_gpu_leaves_tf32_as_the_user_set_it(monkeypatch):
    monkeypatch.setattr(torch.backends, "fp32_precision", "tf32")
    monkeypatch.setattr(pura.devices, "usable_gpus", lambda: 1)
    pura.devices.choose_device("cuda")
    assert pura.devices.uses_tf32()


def test_a_device_that_is_missing_gets_one_line_and_any_other_its_own_name():
    if not torch.backends.mps.is_available():
        with pytest.raises(pura.PuraError, match="no device mps here"):
            pura.load_tracker("tiny", device="mps")
    assert pura.devices.provenance("mps", "float32")["device"] == "mps"


def test_each_frame_is_read_once_and_none_on_a_restart(data, tiny, pura_command, monkeypatch):
    opened, usual = [], Path.open
    monkeypatch.setattr(Path, "open", lambda path, *more, **named: opened.append(path) or usual(path, *more, **named))
    command = "test", "pura", tiny, *DATA, "--results_dir", "out"
    assert "weights: " in pura_command(*command).err
    assert "2 of 2 sequences are already finished" in pura_command(*command).err
    assert sorted(path.resolve() for path in opened if path.suffix == ".bmp") == sorted(Path.cwd().rglob("*.bmp"))
    shutil.copytree("data", "copy")
    assert "2 of 2 sequences are already finished" in pura_command(*command, "--data_dir", "copy").err


@pytest.mark.parametrize("statement", ["from {} import STEP", "def late():\n    import {}"])
def test_an_edited_constant_changes_the_codes_digest(statement):
    name = f"helper_{len(statement)}"
    Path(f"{name}.py").write_text("STEP = 1")
    Path(f"uses_{name}.py").write_text(statement.format(name))
    module = import_users_module(f"uses_{name}.py", "")
    before = code_digest(module)
    Path(f"{name}.py").write_text("STEP = 2")
    assert code_digest(module) != before


def test_numbered_folders_without_records_are_two_methods(data, tiny, pura_command):
    for folder in ("vitb_ep_010", "vitb_ep_020"):
        pura_command("test", "pura", tiny, *DATA, "--results_dir", folder)
        Path(folder, "run.json").unlink()
    pura_command("analyze", "vitb_ep_010", "vitb_ep_020", *DATA, "--json", "scores.json")
    methods = [entry["method"] for entry in json.loads(Path("scores.json").read_text()).values()]
    assert methods == ["vitb_ep_010", "vitb_ep_020"]


def test_a_box_is_in_its_own_frames_pixels(data, pura_command):
    for path in sorted(Path("data/a/visible").iterdir())[3:]:
        cv2.imwrite(str(path), cv2.resize(cv2.imread(str(path)), None, fx=2, fy=2))
    labels = np.loadtxt("data/a/init.txt", delimiter=",") * np.array([1, 1, 1, 2, 2])[:, None]
    pura_command("test", "pura", "tiny", *DATA, "--sequence", "a", "--results_dir", "out")
    assert overlap(np.loadtxt("out/a.txt"), labels).min() > 0.6
