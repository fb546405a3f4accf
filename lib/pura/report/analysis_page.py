"""The tracking report: the order of its parts."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure

from pura.report.analysis_plots import Plots
from pura.report.analysis_tables import attribute_table, benchmarks_table, movers_table, overall_table, sequence_table
from pura.report.page import write_report
from pura.report.table import Table
from pura.scoring.analysis import Analysis


def write_analysis(
    analysis: Analysis, folder: Path, order: list[str] | None = None, speeds: Mapping[str, float] | None = None
) -> Path:
    """`order` gives each tracker its colour, and `speeds` replace what their time files say."""
    plots = Plots(analysis, order or [method.name for method in analysis.methods])
    parts: dict[str, Table | Figure] = {"overall": overall_table(analysis)}
    parts |= {measure.key: plots.curves(measure) for measure in analysis.truth.rule.measures}
    known = {method.name: (speeds or {}).get(method.name) or method.frames_per_second() for method in analysis.methods}
    if timed := {name: speed for name, speed in known.items() if speed}:
        parts["speed"] = plots.speed(timed)
    if analysis.truth.attributes:
        parts["attributes"] = attribute_table(analysis)
    if len(analysis.truth.attributes) > 2:
        parts |= {f"radar_{measure.key}": plots.radar(measure) for measure in analysis.truth.rule.measures}
    if len(analysis.methods) > 1:
        parts["gains_and_losses"] = movers_table(analysis, analysis.baseline or analysis.methods[0])
    return write_report(folder, analysis.title, analysis.notes, parts | {"sequences": sequence_table(analysis)})


def write_benchmarks(analyses: list[Analysis], folder: Path, order: list[str], speeds: Mapping[str, float]) -> Path:
    for analysis in analyses:
        write_analysis(analysis, folder / analysis.truth.dataset, order, speeds)
    table = benchmarks_table(analyses)
    notes = [*table.notes, "Each benchmark has its own report in a folder beside this page."]
    return write_report(folder, "Benchmarks", notes, {"benchmarks": table})
