"""The demo: a generated sequence through the real harness, with and without PURA."""

import dataclasses
from pathlib import Path

from pura.data.synthetic import write_sequence
from pura.datasets.ground_truth import ground_truth_in
from pura.errors import PuraError
from pura.experiments.jobs import Execution, run_jobs
from pura.experiments.run import Run
from pura.experiments.run_folder import RunFolder
from pura.experiments.test_sets import failure_summary, open_benchmark
from pura.experiments.tracker_specs import OwnTracker
from pura.experiments.worker import Job
from pura.parameter.pura import parameters
from pura.report.analysis_tables import overall_table
from pura.report.drawing import write_video
from pura.report.strip import write_strip
from pura.report.table import Table
from pura.scoring.analysis import analyze
from pura.scoring.results import load_results

_LAYOUT, _NAME = "rgbt234", "synthetic_street"


def run_demo(folder: Path) -> Table:
    data = folder / "data" / _NAME
    write_sequence(data)
    (sequence,), truth = open_benchmark(data, _LAYOUT)[0], ground_truth_in(data, _LAYOUT)
    runs = {
        method: RunFolder(folder / method, Run(OwnTracker(parameters("small", tta=method)), _LAYOUT))
        for method in ("none", "pura")
    }
    overwrite = all(run.holds_only(_NAME) for run in runs.values())
    if failed := run_jobs([Job(run, sequence) for run in runs.values()], Execution(overwrite)):
        raise PuraError(failure_summary(failed))
    boxes = {method: load_results(run.path, truth).boxes[_NAME] for method, run in runs.items()}
    write_video(sequence, boxes, folder / "tracking.mp4")
    write_strip(sequence, boxes, folder / "tracking")
    table = overall_table(analyze([run.path for run in runs.values()], truth))
    note = "This shows that the installation works. It says nothing about real cameras."
    return dataclasses.replace(table, title="One synthetic sequence, scored by RGBT234's rule", notes=[note])
