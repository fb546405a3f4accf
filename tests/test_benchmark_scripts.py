"""The scripts behind the manual's figures still run, here on a little synthetic data. No time is checked."""

import re
import shutil

import pytest
from helpers import ROOT, python

from pura.datasets.synthetic import write_sequence

pytestmark = pytest.mark.slow

# Each script's arguments, and a part of its result.
SCRIPTS = {
    "alignment": ("stills --count 1", r"\d refused and \d wrong of 1"),
    "auto_cost": ("pairs/high --config tiny", r"auto adds -?\d"),
    "camera_events": ("pairs/high", r"thermal frozen, against visible alone +1 +\d"),
    "ceiling": ("pairs --config tiny --batch 2", r"\d frames/s"),
    "fit_motion": ("--data_dir pairs", r"BOX_ERROR = 0\.\d"),
    "footage_cost": ("targets --visible lone/visible --box 20 20 30 30 --box 90 90 30 30", r"2 targets take \d"),
    "fusion": ("--data_dir pairs --dataset_name rgbt234 --config tiny --ruins alone --repeats 1", r"both +\| +\d"),
    "identity": ("--data_dir pairs --config tiny --clips 1 --identity true", r"false claims: a twin +\d"),
    "redetection": ("--data_dir pairs", r"found within 20 frames in \d of \d"),
    "statistics_distance": ("--data_dir lone", r"visible .*\| +0\.\d\d"),
}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """A folder with two RGB-T sequences, a visible one, and a pair of stills."""
    folder = tmp_path_factory.mktemp("inputs")
    for seed, name in enumerate(("high", "low")):
        write_sequence(folder / "pairs" / name, 40, seed)
    street = folder / "pairs" / "high"
    shutil.copytree(street, folder / "lone", ignore=shutil.ignore_patterns("infrared*"))
    for stream in ("visible", "infrared"):
        (folder / "stills" / stream).mkdir(parents=True)
        shutil.copy(min((street / stream).iterdir()), folder / "stills" / stream / "street.jpg")
    return folder


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_prints_its_result(name, inputs):
    arguments, result = SCRIPTS[name]
    printed = python(ROOT / "benchmarks" / f"{name}.py", *arguments.split(), cwd=inputs)
    assert re.search(result, printed)
