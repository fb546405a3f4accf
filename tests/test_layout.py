"""Imports point one way, and a benchmark, a method or an encoder is one file."""

import ast
import json
import re
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from helpers import ROOT, TINY, close

import pura
import pura_train.cli
from pura.datasets.synthetic import generate
from pura.models.checkpoint import read_weights
from pura.plugins import load_plugins

# Each row may import from those above it. A name is a package or a module of `pura`.
ROWS = [
    {"errors", "version", "progress", "records"},
    {"files", "registry", "plugins", "devices", "yaml_text"},
    {"config", "migrations", "local_paths", "media"},
    {"datasets", "models", "tta"},
    {"scoring", "parameter"},
    {"tracker", "engine"},
    {"deploy", "report"},
    {"naming", "footage", "evaluation", "classification"},
    {"review"},
    {"cli", "__init__", "__main__"},
]


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_point_one_way():
    rows = {name: number for number, row in enumerate(ROWS) for name in row}
    wrong = set()
    for path in (ROOT / "lib" / "pura").rglob("*.py"):
        own = path.relative_to(ROOT / "lib" / "pura").parts[0].removesuffix(".py")
        for name in imports_of(path):
            assert not name.startswith("pura_train"), path
            other = name.split(".")[1] if name.startswith("pura.") else own
            # Some encoders are written on the public names alone.
            if other not in pura.__all__ and rows[other] > rows[own]:
                wrong.add((path.name, name))
    assert not wrong


def test_no_two_classes_share_a_name():
    trees = (ast.parse(path.read_text()) for path in ROOT.glob("l??/**/*.py"))
    names = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_private_torch_calls_stay_in_one_file():
    using = [
        path.name for path in ROOT.glob("l??/**/*.py") if re.search(r"(?<!\")torch(\.\w+)*\._[a-z]", path.read_text())
    ]
    assert using == ["optimize.py"]


@pytest.fixture
def recipes(tmp_path, monkeypatch):
    """The files that the manual shows."""
    monkeypatch.syspath_prepend(tmp_path)
    blocks = re.findall(r"```python\n# (\w+)\.py\n(.*?)```", (ROOT / "docs" / "extending.md").read_text(), re.S)
    for name, code in blocks:
        (tmp_path / f"{name}.py").write_text(code)
    yield [f"{name}.py" for name, _ in blocks]
    for name, _ in blocks:
        sys.modules.pop(name, None)


def test_a_new_method_benchmark_and_encoder_run_end_to_end(recipes, dataset, tmp_path, pura_command):
    for sequence in dataset.iterdir():
        for old, new in (("visible", "day"), ("infrared", "heat"), ("init.txt", "boxes.txt")):
            (sequence / old).rename(sequence / new)
    stage = {"epochs": 1, "samples_per_epoch": 2, "batch_size": 2}
    config = {
        "model": TINY["model"] | {"encoder": "patches"},
        "train": TINY["train"] | {"stage1": stage, "stage2": stage},
    }
    (tmp_path / "toy.yaml").write_text(yaml.safe_dump(config))
    assert pura_train.cli.main(["--config", "toy.yaml", "--data_dir", str(dataset), "--plugin", *recipes]) == 0
    data = "--dataset_name", "harbour", "--data_dir", dataset
    pura_command("test", "pura", "toy.yaml", *data, "--tta", "halfway:weight=0.3", "--results_dir", "out")
    assert json.loads((tmp_path / "out" / "details" / "alley.json").read_text())["updates"] == 7
    assert "Harbour, 3 sequences" in pura_command("analyze", "out", *data).out
    pura_command("export", "out", *data, "--output_dir", "kit")
    assert (tmp_path / "kit" / "BBresults" / "out_alley.txt").exists()


def test_the_manuals_fusion_module_trains_on_a_frozen_vitt_and_its_option_is_swept(recipes, generated, pura_command):
    page = (ROOT / "docs" / "extending.md").read_text()
    Path("exchange.yaml").write_text(re.search(r"```yaml\n(# exchange.yaml.*?)```", page, re.S)[1])
    common = ["--plugin", "exchange.py", "--config", "exchange.yaml", "--data_dir", str(generated)]
    common += ["--set", "model.options.hidden=[4,16]"]
    briefly = [
        "train.tracked_frames=0",
        "train.far_frames=0",
        "train.stage1={epochs: 1, samples_per_epoch: 4, batch_size: 2}",
    ]
    assert pura_train.cli.main([*common, *briefly]) == 0
    frozen = read_weights(ROOT / "pretrained" / "vitt.safetensors")
    for hidden in (4, 16):
        trained = read_weights(Path(f"output/checkpoints/train/pura/exchange_hidden={hidden}/stage1.safetensors"))
        torch.testing.assert_close({key: trained[key] for key in frozen}, frozen, rtol=0, atol=0, check_dtype=False)
        assert trained["encoder.mixers.0.3.weight"].shape == (192, hidden)
        assert trained["encoder.mixers.0.3.weight"].any()
    assert f"trains {6 * (384 + 193 * 4 + 4 * 192):,} of" in Path("output/logs/pura-exchange_hidden=4.log").read_text()

    conditions = "--methods", "none", "pura", "--severities", 0, "--dataset_name", "custom", "--max_frames", 3
    pura_command("compare", *common, *conditions)
    costs = json.loads(Path("output/compare/scores.json").read_text())["costs"]
    assert list(costs) == [f"exchange_hidden={hidden} + {method}" for hidden in (4, 16) for method in ("none", "pura")]
    assert Path("output/compare/report/sweep_exchange+pura_hidden.png").exists()


def test_the_manuals_methods_change_what_they_should(recipes, tiny):
    load_plugins(recipes)
    made = list(generate(5, seed=1))
    frames = [pura.join_modalities(visible, thermal) for visible, thermal, _ in made]

    def boxes(method):
        tracker = pura.load_tracker(tiny, method)
        tracker.initialize(frames[0], {"init_bbox": made[0][2]})
        return np.array([tracker.track(frame)["target_bbox"] for frame in frames[1:]])

    for neutral, same_as, active in [
        ("first_frame:lr=0", "none", "first_frame:lr=0.05"),
        ("slow_variance:share=1", "pura", "slow_variance"),
        ("gamma+pura:exponent=1", "pura", "gamma+pura"),
    ]:
        close(boxes(neutral), boxes(same_as), 1e-2)
        assert np.abs(boxes(active) - boxes(same_as)).max() > 0.05


def test_the_manuals_loss_data_and_script_train(recipes, generated, tmp_path):
    stage = {"epochs": 1, "samples_per_epoch": 4, "batch_size": 2}
    config = TINY | {"train": TINY["train"] | {"stage1": stage}, "data": {"sources": [{"kind": "photos"}]}}
    (tmp_path / "toy.yaml").write_text(yaml.safe_dump(config))
    command = ["--script", "my_script.py", "--config", "toy.yaml", "--data_dir", str(generated), "--stage", "1"]
    assert pura_train.cli.main(command) == 0
    line = (tmp_path / "output" / "logs" / "pura-toy.log").read_text().splitlines()[-1]
    logged = {name: float(value) for name, value in re.findall(r"(\w+) ([\d.]+)", line.partition("train: ")[2])}
    expected = logged["focal"] + 2 * logged["giou"] + 5 * logged["l1"] + logged["aspect"]
    assert logged["aspect"] > 0
    assert logged["loss"] == pytest.approx(expected, rel=1e-3)
