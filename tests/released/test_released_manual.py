"""The commands and snippets in the manual of commit 687a8fe still run. `v4/manual/` has them as they stood."""

import runpy
import shlex
from pathlib import Path

import pytest
from documented import OUTSIDE, accept_only, make_footage, run_line
from helpers import require_backbone
from seeded import seeded_classifier

import pura

MANUAL = Path(__file__).with_name("v4") / "manual"
COMMANDS = (MANUAL / "commands.txt").read_text().splitlines()


def test_every_command_is_accepted(pura_command, monkeypatch):
    accept_only(monkeypatch)
    assert len(COMMANDS) > 40
    for line in COMMANDS:
        if "--plugin" not in line:
            run_line(line, pura_command)


@pytest.mark.slow
def test_the_commands_that_need_no_outside_data_run(pura_command):
    require_backbone()
    make_footage()
    for line in COMMANDS:
        if not OUTSIDE.search(line):
            overwrite = ["--overwrite"] if line.startswith(("pura track", "pura test")) else []
            assert pura_command(*shlex.split(line, comments=True)[1:], *overwrite).out, line


def test_the_plugins_register_and_the_method_adapts(tiny, generated, pura_command):
    for name in ("halfway", "harbour", "patches", "first_frame", "slow_variance", "gamma", "my_training"):
        runpy.run_path(str(MANUAL / f"{name}.txt"), run_name="__main__")
    data = "--dataset_name", "rgbt234", "--data_dir", generated / "corner"
    pura_command("test", "pura", tiny, *data, "--tta", "halfway:weight=0.3", "--results_dir", "out")
    assert '"distance"' in Path("out/details/corner.json").read_text()
    for method in ("first_frame", "gamma+slow_variance"):
        pura_command("test", "pura", tiny, *data, "--tta", method, "--results_dir", method)
        assert Path(method, "corner.txt").exists()


def test_auto_on_a_bare_module_is_early_bn():
    outputs = []
    for method in ("auto", "early_bn", "none"):
        network, batches = seeded_classifier()
        pura.adapt(network, method)
        outputs.append(network(0.05 * batches[0]))
    assert outputs[0].equal(outputs[1])
    assert not outputs[0].equal(outputs[2])
