"""The report of a comparison: a summary page, and a full report for each data set and corruption."""

import dataclasses
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from pura.experiments.comparison import Comparison
from pura.files import read_record, write_json
from pura.progress import progress
from pura.report.analysis_page import write_analysis
from pura.report.analysis_tables import difference_cells, difference_columns, overall_table
from pura.report.page import write_report
from pura.report.shift_plot import shift_plot
from pura.report.table import Cell, Column, Number, Table, ranked
from pura.scoring.analysis import Analysis, Method
from pura.tta.spec import MethodSpec

FORMAT = 1
_TRACED_FRAMES = 400


def write_comparison(comparison: Comparison, device: str | None = None) -> tuple[list[Table], Path]:
    """Returns the summary tables and the page."""
    benchmarks, folder = comparison.benchmarks, comparison.folder / "report"
    analyses = {condition.label: comparison.analysis(condition, benchmarks) for condition in comparison.conditions}
    summary = _summary(comparison, analyses)
    differences = _differences(comparison, analyses)
    parts: dict[str, Table | Figure] = {"summary": summary, "differences": differences}
    if shifts := _shift_plot(comparison):
        parts["shift"] = shifts
    traced = next((spec for name in ("pura", "anchored") for spec in comparison.methods if spec.label == name), None)
    if traced:
        parts["adaptation"] = _trace_plot(_trace(comparison, traced, device))
    scores: dict[str, Any] = {}
    for condition in progress(comparison.conditions, "reporting", leave=False):
        table = overall_table(analyses[condition.label])
        parts[condition.label] = dataclasses.replace(table, title=f"{condition.label}: {table.title}")
        scores[condition.label] = {"all": analyses[condition.label].as_json()}
        for benchmark in benchmarks:
            analysis = comparison.analysis(condition, [benchmark]) if len(benchmarks) > 1 else analyses[condition.label]
            scores[condition.label][benchmark.truth.dataset] = analysis.as_json()
            write_analysis(analysis, folder / f"{benchmark.truth.dataset}_{condition.label}")
    costs = {
        spec.label: dict(zip(("frames_per_second", "updated_share"), comparison.cost(spec), strict=True))
        for spec in comparison.methods
    }
    write_json(comparison.folder / "scores.json", {"format": FORMAT, "scores": scores, "costs": costs})
    notes = [*summary.notes, "Each data set and corruption has its own report in a folder beside this page."]
    return [summary, differences][: len(comparison.methods)], write_report(
        folder, f"Adaptation methods on {comparison.tracker.name}", notes, parts
    )


def _summary(comparison: Comparison, analyses: dict[str, Analysis]) -> Table:
    first = next(iter(analyses.values()))
    success = first.success
    columns = {name: [100 * method.score(success) for method in one.methods] for name, one in analyses.items()}
    shifted = [columns[condition.label] for condition in comparison.conditions if not condition.is_clean]
    if len(shifted) > 1:
        columns["mean shifted"] = np.mean(shifted, 0).tolist()
    rows: list[list[Cell]] = []
    for spec, scores in zip(comparison.methods, zip(*map(ranked, columns.values()), strict=True), strict=True):
        speed, updated = comparison.cost(spec)
        rows.append([spec.label, *([score] for score in scores), [Number(speed)], [Number(100 * updated, ".0f")]])
    header = [Column(name) for name in ("method", *columns, "frames/s", "updated %")]
    return Table(f"{success.name} on {first.title}", header, rows, first.notes)


def _differences(comparison: Comparison, analyses: dict[str, Analysis]) -> Table:
    shifted = [analyses[condition.label] for condition in comparison.conditions if not condition.is_clean]
    analyses = analyses | ({"mean shifted": _averaged(shifted)} if len(shifted) > 1 else {})
    rows: list[list[Cell]] = [
        [method.name, label, *difference_cells(method.difference(one.baseline, one.success))]
        for label, one in analyses.items()
        for method in one.methods
        if one.baseline and method is not one.baseline
    ]
    first = next(iter(analyses.values()))
    title = (
        f"Against {(first.baseline or first.methods[0]).name}, with a paired bootstrap 95% interval over the sequences"
    )
    return Table(title, [Column("method"), Column("condition"), *difference_columns(first.success.name)], rows)


def _averaged(analyses: list[Analysis]) -> Analysis:
    """Every condition has as many runs, so the mean of all runs weighs the conditions alike."""
    methods = {
        same[0].name: Method(
            same[0].name, {f"{at}/{name}": run for at, one in enumerate(same) for name, run in one.runs.items()}
        )
        for same in zip(*(analysis.methods for analysis in analyses), strict=True)
    }
    first = analyses[0]
    return Analysis(first.truth, list(methods.values()), first.baseline and methods[first.baseline.name])


def _shift_plot(comparison: Comparison) -> Figure | None:
    """For the first method that reports how far its input has shifted."""
    for spec in comparison.methods:
        courses = {
            one.label: [row["shift"] for row in comparison.details(spec, [one]) if "shift" in row]
            for one in comparison.conditions
        }
        if all(courses.values()):
            medians = {
                label: np.nanmedian(np.array(list(zip_longest(*rows, fillvalue=np.nan))), 1)
                for label, rows in courses.items()
            }
            return shift_plot(medians, f"What {spec.label} measures: the median over the sequences")
    return None


def _trace(comparison: Comparison, spec: MethodSpec, device: str | None) -> dict[str, Any]:
    """The adapter's course over the start of one sequence, kept so that a rerun need not track it again."""
    sequence = comparison.benchmarks[0].sequences[0]
    corruption = dataclasses.replace(comparison.conditions[-1], seed=comparison.seeds[0])
    folder = comparison.run_folder(spec, corruption, corruption.seed, comparison.benchmarks[0])
    path, key = folder.path / "trace.json", [sequence.name, folder.run.settings]
    if path.exists() and (kept := read_record(path, FORMAT)).get("key") == key:
        return kept
    tracker: Any = folder.run.tracker.build(device, corruption.seed)
    start = int(sequence.labels.frames[0])
    tracker.initialize(sequence.frame(start, corrupt=corruption), {"init_bbox": sequence.labels.boxes[0, 0].tolist()})
    course = [tracker.adapter.trace()]
    for index in progress(range(start + 1, len(sequence))[:_TRACED_FRAMES], "tracing", leave=False):
        tracker.track(sequence.frame(index, corrupt=corruption))
        course.append(tracker.adapter.trace())
    title = f"{spec.label} on {sequence.name}, {corruption.label}: mean over the adapted layers"
    record = {"format": FORMAT, "key": key, "title": title, "course": course}
    write_json(path, record)
    return record


def _trace_plot(record: dict[str, Any]) -> Figure:
    figure = Figure((10, 4.5), layout="constrained")
    above, below = figure.subplots(2, sharex=True)
    drift, momentum, count = (
        np.array([row[key] for row in record["course"]]) for key in ("drift", "momentum", "recoveries")
    )
    recoveries = np.flatnonzero(np.diff(count)) + 1
    above.plot(drift, label="distance from the checkpoint's statistics, as a fraction of their length")
    above.plot(recoveries, drift[recoveries], ".", markersize=3, label="recovery")
    above.set(title=record["title"], ylabel="drift")
    above.legend(fontsize="small")
    below.plot(momentum, drawstyle="steps-post")
    below.set(xlabel="frame", ylabel="momentum")
    return figure
