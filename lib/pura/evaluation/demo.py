"""The demo: a generated sequence through the real harness, with and without adaptation."""

import dataclasses
from pathlib import Path

import numpy as np

from pura.datasets.corruption import CLEAN, Corruption
from pura.datasets.ground_truth import ground_truth_in
from pura.datasets.sequence import Sequence
from pura.datasets.shifts import Shift
from pura.datasets.synthetic import write_sequence
from pura.errors import PuraError
from pura.evaluation.jobs import Execution, run_jobs
from pura.evaluation.run import Run
from pura.evaluation.run_folder import RunFolder
from pura.evaluation.test_sets import failure_summary, open_benchmark
from pura.evaluation.worker import Job
from pura.parameter.pura import parameters
from pura.report.analysis_tables import overall_table
from pura.report.drawing import write_video
from pura.report.strip import Strip, write_strips, write_views
from pura.report.table import Table
from pura.scoring.analysis import analyze
from pura.scoring.results import load_results
from pura.tracker.own import OwnTracker
from pura.tta.preprocessing.auto import Auto

_NAME = "synthetic_street"
_STREET_FRAMES = 72
_DAY_FRAMES = 41  # after these, night falls on the street, and the dark camera would see nothing at all
_SHOWN = [1, 9, 17, 25, 33, 41]
_DARKNESS = Corruption(shift=Shift.parse("low_light:3@5"))


def run_demo(folder: Path) -> list[Table]:
    """Tracks the generated sequences into `folder`, and returns their scores."""
    note = "This shows that the installation works. It says nothing about real cameras."
    return [_two_streams(folder), dataclasses.replace(_one_dark_stream(folder / "dark"), notes=[note])]


def _two_streams(folder: Path) -> Table:
    write_sequence(folder / "data" / _NAME)
    sequence, boxes, table = _compare(folder, "small", "pura", "rgbt234")
    write_video(sequence, boxes, folder / "tracking.mp4")
    write_strips([Strip(sequence, boxes)], folder / "tracking")
    return dataclasses.replace(table, title="A synthetic street, in visible and thermal", notes=[])


def _one_dark_stream(folder: Path) -> Table:
    write_sequence(folder / "data" / _NAME, _STREET_FRAMES, with_thermal=False)
    sequence, boxes, table = _compare(folder, "vitt", "auto", "custom", _DARKNESS, _DAY_FRAMES)
    frames = list(sequence.frames(corrupt=_DARKNESS))
    rows = {"none": (frames, boxes["none"]), "auto": (_as_auto_shows(frames, boxes["auto"]), boxes["auto"])}
    write_views(rows, sequence.labels.boxes[0], _SHOWN, folder / "tracking")
    return dataclasses.replace(table, title="The same street, through one visible camera that runs out of light")


def _as_auto_shows(frames: list[np.ndarray], boxes: np.ndarray) -> list[np.ndarray]:
    """The frames that the tracker saw while it gave these boxes."""
    auto = Auto()
    shown = [auto.first_frame(frames[0], boxes[0])]
    for frame, box in zip(frames[1:], boxes[1:], strict=True):
        shown.append(auto.next_frame(frame))
        auto.follow(box)
    return shown


def _compare(
    folder: Path, config: str, method: str, layout: str, corruption: Corruption = CLEAN, frames: int | None = None
) -> tuple[Sequence, dict[str, np.ndarray], Table]:
    """Tracks the generated sequence without and with `method`. Returns it, both runs' boxes, and their scores."""
    data = folder / "data" / _NAME
    (sequence,), _ = open_benchmark(data, layout)
    truth = ground_truth_in(data, layout)
    if frames:
        sequence, truth = sequence.shortened(frames), truth.shortened(frames)
    runs = {
        name: RunFolder(
            folder / name, Run(OwnTracker(parameters(config, tta=name)), layout, corruption, max_frames=frames)
        )
        for name in ("none", method)
    }
    overwrite = all(run.holds_only(_NAME) for run in runs.values())
    if failed := run_jobs([Job(run, sequence) for run in runs.values()], Execution(overwrite)):
        raise PuraError(failure_summary(failed))
    boxes = {name: load_results(run.path, truth).boxes[_NAME] for name, run in runs.items()}
    return sequence, boxes, overall_table(analyze([run.path for run in runs.values()], truth))
