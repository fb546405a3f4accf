"""The report of a comparison: a summary page, and a full report for each data set and corruption."""

import dataclasses
import os
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from pura.datasets.rules import explained
from pura.errors import PuraError
from pura.evaluation.comparison import Comparison
from pura.evaluation.comparison_timelines import continual_plot, timelines
from pura.evaluation.comparison_trace import trace_plot
from pura.evaluation.jobs import Execution, run_jobs
from pura.evaluation.test_sets import check_can_go_missing, failure_summary, warn_if_trained_on
from pura.files import one_writer, write_json
from pura.progress import progress
from pura.report.analysis_page import write_analysis
from pura.report.analysis_tables import difference_cells, difference_columns, overall_table
from pura.report.page import Part, write_report
from pura.report.shift_plot import shift_plot
from pura.report.sweep import sweep_parts
from pura.report.table import Cell, Column, Number, Table, ranked
from pura.scoring.analysis import Analysis, Method

FORMAT = 1


def run_comparison(comparison: Comparison, execution: Execution) -> tuple[list[Table], Path] | None:
    """Returns the summary tables and the page. Under torchrun, only the first process does."""
    sequences = [sequence for among in comparison.benchmarks for sequence in among.sequences]
    for tracker in {row.tracker.name: row.tracker for row in comparison.rows}.values():
        warn_if_trained_on(tracker, sequences)
    for missing in filter(None, (condition.missing for condition in comparison.conditions)):
        check_can_go_missing(missing, sequences, [name for among in comparison.benchmarks for name in among.all_names])
    with one_writer(comparison.folder):
        if failed := run_jobs(comparison.jobs(), execution):
            raise PuraError(failure_summary(failed))
        is_first = not int(os.environ.get("RANK", 0))
        device = "cpu" if execution.gpus == 0 else None
        return write_comparison(comparison, device) if is_first else None


def write_comparison(comparison: Comparison, device: str | None) -> tuple[list[Table], Path]:
    """Writes the scores and all reports. Returns the summary tables and the main page."""
    benchmarks = comparison.benchmarks
    folder = comparison.folder / "report"
    analyses = {condition.title: comparison.analysis(condition, benchmarks) for condition in comparison.conditions}
    summary = _summary(comparison, analyses)
    differences = _differences(comparison, analyses)
    parts: dict[str, Part] = {"summary": summary, "differences": differences, **_sweep(comparison, analyses)}
    if comparison.continual and len(comparison.rows) > 1:
        parts["continual"] = continual_plot(comparison)
    if shifts := _shift_plot(comparison):
        parts["shift"] = shifts
    if trace := trace_plot(comparison, device):
        parts["adaptation"] = trace
    scores: dict[str, Any] = {}
    links = {}
    for condition in progress(comparison.conditions, "reporting", leave=False):
        pooled = analyses[condition.title]
        table = overall_table(pooled)
        parts[condition.label] = dataclasses.replace(table, title=f"{condition.title}: {table.title}")
        scores[condition.label] = {"all": pooled.as_json()}
        for benchmark in benchmarks:
            analysis = comparison.analysis(condition, [benchmark]) if len(benchmarks) > 1 else pooled
            name = f"{benchmark.truth.dataset}_{condition.label}"
            title = f"{benchmark.truth.title}, {condition.title}"
            scores[condition.label][benchmark.truth.dataset] = analysis.as_json()
            write_analysis(analysis, folder / name)
            links[name] = f"{title}: curves, attributes and every sequence's score"
            if len(comparison.rows) > 1:
                links[f"{name}_why"] = f"{title}: where each sequence is won or lost"
                write_report(folder / f"{name}_why", title, [], timelines(comparison, condition, benchmark, analysis))
    costs = {
        row.label: dict(zip(("frames_per_second", "updated_share"), comparison.cost(row), strict=True))
        for row in comparison.rows
    }
    write_json(comparison.folder / "scores.json", {"format": FORMAT, "scores": scores, "costs": costs})
    trackers = ", ".join(dict.fromkeys(row.tracker.name for row in comparison.rows))
    page = write_report(folder, f"Adaptation methods on {trackers}", list(summary.notes), parts, links)
    tables = [summary, differences][: len(comparison.rows)]
    return tables + [part for part in [parts.get("ablation")] if isinstance(part, Table)], page


def _sweep(comparison: Comparison, analyses: dict[str, Analysis]) -> dict[str, Table | Figure]:
    """A method's interval is that of its difference from the baseline."""
    scores = {}
    for title, analysis in analyses.items():
        assert analysis.baseline is not None
        differences = [method.difference(analysis.baseline, analysis.success) for method in analysis.methods]
        scores[title] = 100 * (analysis.baseline.score(analysis.success) + np.array([each[:3] for each in differences]))
    first = next(iter(analyses.values()))
    return sweep_parts(comparison.rows, scores, first.success.name, comparison.rows.index(comparison.baseline))


def _summary(comparison: Comparison, analyses: dict[str, Analysis]) -> Table:
    first = next(iter(analyses.values()))
    success = first.success
    columns = {
        name: [100 * method.score(success) for method in analysis.methods] for name, analysis in analyses.items()
    }
    shifted = [columns[condition.title] for condition in comparison.conditions if not condition.is_clean]
    if len(shifted) > 1:
        columns["mean shifted"] = np.mean(shifted, 0).tolist()
    rows: list[list[Cell]] = []
    ranked_rows = zip(*map(ranked, columns.values()), strict=True)
    for row, method, scores in zip(comparison.rows, first.methods, ranked_rows, strict=True):
        speed, updated = comparison.cost(row)
        costs = [Number(speed), Number(method.batch, ".0f"), Number(100 * updated, ".0f")]
        rows.append([comparison.name_of(row), *([number] for number in (*scores, *costs))])
    header = [Column(name) for name in ("method", *columns, "frames/s", "at batch", "updated %")]
    return Table(f"{success.name} on {first.title}", header, rows, first.notes, explained([success]))


def _differences(comparison: Comparison, analyses: dict[str, Analysis]) -> Table:
    shifted = [analyses[condition.title] for condition in comparison.conditions if not condition.is_clean]
    analyses = analyses | ({"mean shifted": _averaged(shifted)} if len(shifted) > 1 else {})
    rows: list[list[Cell]] = [
        [method.name, label, *difference_cells(method.difference(analysis.baseline, analysis.success))]
        for label, analysis in analyses.items()
        for method in analysis.methods
        if analysis.baseline and method is not analysis.baseline
    ]
    first = next(iter(analyses.values()))
    title = f"Against {(first.baseline or first.methods[0]).name}, with a paired 95% interval over the sequences"
    return Table(title, [Column("method"), Column("condition"), *difference_columns(first.success.name)], rows)


def _averaged(analyses: list[Analysis]) -> Analysis:
    """Every condition has as many runs, so the mean of all runs weighs the conditions alike."""
    methods = {}
    for in_each_condition in zip(*(analysis.methods for analysis in analyses), strict=True):
        together = Method(in_each_condition[0].name, {})
        for condition, method in enumerate(in_each_condition):
            together.runs.update({f"{condition}/{name}": run for name, run in method.runs.items()})
        methods[together.name] = together
    first = analyses[0]
    return Analysis(first.truth, list(methods.values()), first.baseline and methods[first.baseline.name])


def _shift_plot(comparison: Comparison) -> Figure | None:
    """The plot of the first method that reports how far its input has shifted."""
    for row in comparison.rows:
        signals = {
            condition.title: [each["shift"] for each in comparison.details(row, [condition]) if "shift" in each]
            for condition in comparison.conditions
        }
        if all(signals.values()):
            medians = {
                label: np.nanmedian(np.array(list(zip_longest(*rows, fillvalue=np.nan)), float), 1)
                for label, rows in signals.items()
            }
            return shift_plot(medians, f"What {row.label} measures: the median over the sequences")
    return None
