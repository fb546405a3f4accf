"""Continual runs, missing modalities, sweeps, plugins by file, and what the report says of them."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, close, results_of

import pura
from pura.datasets.corruption import Corruption
from pura.datasets.missing import Missing
from pura.datasets.registry import BENCHMARKS
from pura.evaluation.jobs import stream_order
from pura.report.timelines import Timeline, parting_row
from pura.tta.syntax import parse_methods

NAMES = ["alley", "bridge", "corner"]


@pytest.fixture
def data(generated):
    return "--dataset_name", "rgbt234", "--data_dir", generated


@pytest.fixture
def forgetting():
    """Forgets the modules that a test's plugins have imported."""
    modules, path = set(sys.modules), list(sys.path)
    yield
    for name in {"halfway", "harbour", "mine", "helper"} - modules:
        sys.modules.pop(name, None)
    sys.path[:] = path


def test_a_continual_run_is_one_tracker_that_is_never_reset(pura_command, tiny, data, generated):
    command = "test", "pura", tiny, *data, "--tta", "pura", "--continual", "--seed", 3, "--results_dir", "out"
    pura_command(*command)
    tracker, order, whole = pura.load_tracker(tiny, "pura"), stream_order(NAMES, 3), results_of("out")
    assert len({tuple(stream_order(NAMES, seed)) for seed in range(9)}) > 2
    for name in order:
        (first, *frames), state = BENCHMARKS["rgbt234"].open(generated / name).frames(), tracker.adapter.state_dict()
        tracker.initialize(first, {"init_bbox": np.loadtxt(f"out/{name}.txt")[0]})
        tracker.adapter.load_state_dict(state)
        close([tracker.track(frame)["target_bbox"] for frame in frames], np.loadtxt(f"out/{name}.txt")[1:], 0.02)
    Path(f"out/{order[1]}.txt").unlink()
    pura_command(*command)
    assert results_of("out") == whole
    pura_command(*command[:-5], "--seed", 3, "--results_dir", "out", fails="continual")


def test_a_stopped_stream_goes_on_from_its_saved_state(pura_command, tiny, dataset):
    command = "test", "pura", tiny, "--dataset_name", "rgbt234", "--data_dir", dataset, "--tta", "tent", "--continual"
    pura_command(*command, "--results_dir", "whole")
    first, _, last = stream_order(NAMES, 0)
    image = dataset / last / "visible" / "00002v.jpg"
    content = image.read_bytes()
    image.write_bytes(content[:99])
    pura_command(*command, "--results_dir", "out", fails="cut short")
    written = Path(f"out/{first}.txt").stat().st_mtime_ns
    image.write_bytes(content)
    pura_command(*command, "--results_dir", "out")
    assert results_of("out") == results_of("whole")
    assert Path(f"out/{first}.txt").stat().st_mtime_ns == written


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("pattern", "changes"), [("long", 0), ("switch", 3), ("random", None)])
def test_a_pattern_takes_its_share_of_frames_and_never_the_first(pattern, changes, seed):
    lacking = Missing.parse(f"{pattern.upper()}:0.6").streams("a", 104, 3, seed)
    frames = np.flatnonzero(lacking >= 0)
    assert len(frames) == 60
    assert frames[0] > 3
    assert (np.ptp(frames) == 59) == (pattern != "random")
    assert changes is None or np.count_nonzero(np.diff(lacking[frames])) == changes
    assert any((Missing(pattern, 0.6).streams(name, 104, 3, seed) != lacking).any() for name in "bc")


@pytest.mark.parametrize(
    "text",
    ["alley,3,4,thermal\nalley,7,visible", "Gaps\r\nsequence;first;last;modality\r\n\r\nAlley;3;4;IR\r\nalley;7;;RGB"],
)
def test_a_file_lists_the_missing_frames(generated, text):
    Path("gaps.csv").write_text(text)
    frames = (
        BENCHMARKS["rgbt234"].open(generated / "alley").frames(corrupt=Corruption(missing=Missing.parse("gaps.csv")))
    )
    black = np.array([[not frame[..., :3].any(), not frame[..., 3:].any()] for frame in frames])
    assert np.argwhere(black).tolist() == [[2, 1], [3, 1], [6, 0]]


def test_results_record_what_was_missing(pura_command, data):
    pura_command("test", *data, "--missing", "switch:0.5", "--sequence", "corner", "--results_dir", "out")
    assert json.loads(Path("out/run.json").read_text())["settings"]["corruption"] == "missing_switch0.5"
    Path("gaps.csv").write_text("ally,2,thermal")
    for typed, message in {
        "lung": "did you mean 'long'",
        "long:30": "fraction",
        "gaps.csv": "did you mean 'alley'",
    }.items():
        pura_command("test", *data, "--missing", typed, fails=message)


def test_a_list_is_swept_only_where_the_option_takes_one_value():
    grid = parse_methods(
        ["pura:momentum=[0.01,0.1],interval=[3,5],scale_range=[0.8,1.2]", "pura:scale_range=[[0.9,1],[1,1]]"]
    )
    assert [spec.label for spec in grid][::4] == [
        "pura:momentum=0.01,interval=3,scale_range=[0.8,1.2]",
        "pura:scale_range=[0.9,1]",
    ]
    assert len(grid) == 6
    with pytest.raises(pura.PuraError, match="less than or equal to 1"):
        parse_methods(["pura:momentum=[0.1,2]"])


def test_a_continual_sweep_is_reported_and_a_second_report_leaves_none_of_it(pura_command, tiny, data):
    command = (
        "compare",
        "--config",
        tiny,
        *data,
        "--sequence",
        "alley",
        "corner",
        "--severities",
        0,
        "--persistent",
        "--seeds",
        0,
    )
    sweep = "--methods", "none", "pura:momentum=[0.1,0.9],interval=[3,4]", "--names", "<plain>", *"abcd"
    assert "momentum" in pura_command(*command, *sweep, "--continual").out
    report = Path("output/compare/report")
    assert "method & momentum & interval & clean" in (report / "ablation.tex").read_text()
    assert {"sweep_pura_momentum", "sweep_pura_interval", "continual", "adaptation"} <= {
        one.stem for one in report.glob("*.png")
    }
    links = re.findall(r'href="([^"]+)"', (report / "index.html").read_text())
    why = (report / links[1]).read_text()
    gains = [float(gain) for gain in re.findall(r"<h3>\w+: ([-+.\d]+)", why)]
    assert len(gains) == 8
    assert all(a >= b for a, b in zip(gains[::2], gains[1::2], strict=True))
    assert "&lt;plain&gt;" in why
    (report / "mine.txt").touch()
    pura_command(*command, "--methods", "none")
    assert not list(report.glob("sweep*"))
    assert not (report / links[1]).parent.exists()
    assert (report / "mine.txt").exists()


def test_two_courses_part_where_a_lasting_gap_begins():
    good, bad = np.full((2, 40), 0.8)
    bad[5], bad[20:] = 0.3, 0.1
    assert [parting_row(Timeline("", [], good, []), Timeline("", [], other, [])) for other in (good, bad)] == [None, 20]


@pytest.mark.slow
def test_the_manuals_method_and_benchmark_run_from_their_files_with_workers(pura_command, tiny, dataset, forgetting):
    for name, code in re.findall(
        r"```python\n# (halfway|harbour)\.py\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.S
    ):
        assert "from pura." not in code
        assert "import pura." not in code
        Path("plugins").mkdir(exist_ok=True)
        Path(f"plugins/{name}.py").write_text(code)
    for sequence in dataset.iterdir():
        for old, new in (("visible", "day"), ("infrared", "heat"), ("init.txt", "boxes.txt")):
            (sequence / old).rename(sequence / new)
    command = (
        "compare",
        "--config",
        tiny,
        "--dataset_name",
        "harbour",
        "--data_dir",
        dataset,
        "--severities",
        0,
        "--persistent",
    )
    command += "--plugin", "plugins/halfway.py", "plugins/harbour.py", "--methods", "none", "halfway:weight=0.3"
    assert "SR on Harbour, 3 sequences" in pura_command(*command, "--threads", 2).out
    assert ">distance</text>" in Path("output/compare/report/harbour_severity0_why/index.html").read_text()
    with Path("plugins/halfway.py").open("a") as file:
        file.write("# edited\n")
    pura_command(*command, fails="the method's code has changed")


OUTSIDE = """
import cv2, sys
from helper import STEP
class Pair:
    def init(self, image, box):
        self.box = list(box)
    def update(self, image):
        self.box[0] += STEP
        return self.box[0] < 44, tuple(self.box)
class Quits(Pair):
    def update(self, image):
        sys.exit(0)
def mil():
    return cv2.TrackerMIL.create()
"""


def test_outside_trackers_answer_as_opencvs_do_and_their_edits_are_noticed(pura_command, data, generated, forgetting):
    Path("mine.py").write_text(OUTSIDE)
    Path("helper.py").write_text("STEP = 2")
    footage = "--visible", generated / "corner" / "visible", "--box", "40,130,20,60", "--no_overlay", "--overwrite"
    pura_command("track", "--tracker", "mine:Pair", "--tta", "auto", *footage)
    close(np.loadtxt("output/track/tracks.csv", delimiter=",", skiprows=1)[:3, [3, 8]], [[40, 0], [42, 0], [42, 1]])
    pura_command("track", "--tracker", "mine.py:mil", "--tta", "levels", *footage, "--end", 0.08)
    pura_command("test", "mine:Quits", *data, fails="Quits called sys.exit(0)")
    pura_command("test", "mine:Pair", *data, "--results_dir", "out")
    Path("mine.py").write_text(OUTSIDE + "# edited")
    pura_command("test", "mine:Pair", *data, "--results_dir", "out", fails="the tracker's code has changed")
    pura_command("test", *data, "--plugin", "gone.py", fails="gone.py: no such file")


def test_a_frame_is_drawn_at_each_severity(pura_command, data):
    pura_command("show", *data, "--sequence", "corner", "--severities", "--frames", 2)
    assert Path("output/pictures/corner_severities.pdf").stat().st_size > 10_000
