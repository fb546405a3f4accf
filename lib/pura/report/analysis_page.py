"""The tracking report: the order of its parts."""

from dataclasses import replace
from pathlib import Path

from matplotlib.figure import Figure

from pura.datasets.rules import explained
from pura.report.analysis_plots import THRESHOLD_NAMES, Plots
from pura.report.analysis_tables import attribute_table, movers_table, sequence_table
from pura.report.page import write_report
from pura.report.presentation import Presentation
from pura.report.table import Table
from pura.scoring.analysis import Analysis


def write_analysis(analysis: Analysis, folder: Path, shown: Presentation | None = None) -> Path:
    """Writes one benchmark's report, and returns its page."""
    shown = shown or Presentation()
    plots = Plots(analysis, [*shown.order] or [method.name for method in analysis.methods], shown.highlighted)
    parts: dict[str, Table | Figure] = {
        "overall": replace(shown.overall_table(analysis), legend=explained(analysis.measures))
    }
    parts |= {
        measure.key: plots.curves(measure) for measure in analysis.truth.rule.measures if measure.key in THRESHOLD_NAMES
    }
    parts |= {measure.key: plots.precision_recall(measure) for measure in analysis.measures if measure.key == "f_score"}
    known = {method.name: shown.speeds.get(method.name) or method.frames_per_second() for method in analysis.methods}
    if timed := {name: speed for name, speed in known.items() if speed}:
        batches = {method.name: method.batch for method in analysis.methods if method.name not in shown.speeds}
        parts["speed"] = plots.speed(timed, batches)
    if analysis.truth.attributes:
        parts["attributes"] = attribute_table(analysis)
    if len(analysis.truth.attributes) > 2:
        parts |= {f"radar_{measure.key}": plots.radar(measure) for measure in analysis.truth.rule.measures}
    if len(analysis.methods) > 1:
        parts["gains_and_losses"] = movers_table(analysis, analysis.baseline or analysis.methods[0])
    return write_report(folder, analysis.title, analysis.notes, parts | {"sequences": sequence_table(analysis)})


def write_benchmarks(analyses: list[Analysis], folder: Path, shown: Presentation) -> Path:
    """Writes a report for each benchmark, and a page with one table for all. Returns that page."""
    for analysis in analyses:
        write_analysis(analysis, folder / analysis.truth.dataset, shown)
    table = shown.benchmarks_table(analyses)
    table = replace(table, legend=explained(measure for analysis in analyses for measure in analysis.measures))
    links = {analysis.truth.dataset: analysis.title for analysis in analyses}
    return write_report(folder, "Benchmarks", list(table.notes), {"benchmarks": table}, links)
