"""The wheel, away from the checkout."""

import os
import re
import shlex
import subprocess

import numpy as np
import pytest
from documented import commands_in
from helpers import ROOT, lossless_video, python

from pura.media.images import read_image


@pytest.mark.slow
def test_the_wheel_runs_in_an_empty_folder(tmp_path, pura_command):
    python("-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT)
    python("-m", "pip", "install", "--no-deps", "--no-index", "--target", "site", *tmp_path.glob("*.whl"))
    (work := tmp_path / "empty folder").mkdir()
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site"), "HF_HUB_OFFLINE": "1"}

    def run(command, *arguments):
        return python(tmp_path / "site" / "bin" / command, *arguments, cwd=work, env=environment)

    where = "from pura.parameter.pura import parameters; print(parameters('base').checkpoint)"
    assert python("-c", where, cwd=work, env=environment).startswith(str(tmp_path.resolve() / "site"))
    assert (tmp_path / "site" / "pura" / "review" / "page" / "index.html").exists()
    tutorial = [shlex.split(line) for line in commands_in(ROOT / "docs" / "tutorial.md")]
    printed, *_, scores, _ = (run(*words) for words in tutorial)
    assert re.findall(r"^(\w+) +\d\d+\.\d +\d\d\.\d$", scores, re.MULTILINE) == ["Baseline", "PURA"]
    assert (work / "report" / "overall.tex").exists()
    assert (work / "output" / "pictures" / "synthetic_street.pdf").exists()
    paired, dark = (
        {row[0]: float(row[2]) for row in map(str.split, table.splitlines()) if row[0] in ("none", "pura", "auto")}
        for table in printed.split("\n\n")
    )
    assert "synthetic" in printed
    assert len(paired) == 2
    assert min(paired.values()) > 60
    assert dark["auto"] > max(70, dark["none"] + 10)
    assert (work / "output" / "demo" / "tracking.mp4").stat().st_size > 10_000

    data = work / "output" / "demo" / "data" / "synthetic_street"
    for image in [*sorted(data.glob("visible/*"))[4:], *sorted(data.glob("infrared/*"))[4:]]:
        image.unlink()
    rows = (data / "init.txt").read_text().splitlines()[:4]
    (data / "init.txt").write_text("\n".join(rows))
    pura_command("test", "--dataset_name", "lasher", "--data_dir", data, "--results_dir", work / "tested")
    thermal = lossless_video(work / "heat.mkv", list(map(read_image, sorted(data.glob("infrared/*")))), 25, "bgr0")
    run("pura", "track", "--visible", data / "visible", "--thermal", thermal, "--box", rows[0])
    tested = np.loadtxt(work / "tested" / "synthetic_street.txt")
    assert np.array_equal(np.loadtxt(work / "output" / "track" / "boxes.txt")[:, :4], tested)

    short = [f"train.stage{stage}={{epochs: 1, samples_per_epoch: 2, batch_size: 2}}" for stage in (1, 2)]
    (data / "visible.txt").write_text("\n".join(rows))
    (data / "infrared.txt").unlink()
    run("pura-train", "--config", "small", "--data_dir", data, "--init", "none", "--set", *short)
    assert (work / "output" / "checkpoints" / "train" / "pura" / "small" / "stage2.safetensors").exists()


@pytest.mark.parametrize("script", sorted(path.name for path in (ROOT / "tracking").glob("*.py")))
def test_each_script_explains_itself(script):
    assert python(ROOT / "tracking" / script, "--help").startswith("usage: pura")


def test_install_sh_refuses_an_unknown_flag():
    done = subprocess.run([ROOT / "install.sh", "--tests"], capture_output=True, text=True)
    assert done.returncode == 2
    assert "usage" in done.stderr
