"""The tracking report: its plots, and the order of its parts."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from pura.datasets.rules import Measure
from pura.report.analysis_tables import attribute_table, movers_table, overall_table, sequence_table
from pura.report.page import line_style, write_report
from pura.report.table import Table
from pura.scoring.analysis import Analysis

_THRESHOLD_NAMES = {
    "precision": "Centre error threshold (pixels)",
    "normalized_precision": "Normalised centre error threshold",
    "success": "Overlap threshold",
}


def write_analysis(analysis: Analysis, folder: Path) -> Path:
    return write_report(folder, analysis.title, analysis.notes, report_parts(analysis))


def report_parts(analysis: Analysis) -> dict[str, Table | Figure]:
    parts: dict[str, Table | Figure] = {"overall": overall_table(analysis)}
    parts |= {measure.key: _curve_plot(analysis, measure) for measure in analysis.truth.rule.measures}
    if analysis.truth.attributes:
        parts["attributes"] = attribute_table(analysis)
    if len(analysis.truth.attributes) > 2:
        parts |= {f"radar_{measure.key}": _radar(analysis, measure) for measure in analysis.truth.rule.measures}
    if len(analysis.methods) > 1:
        parts["gains_and_losses"] = movers_table(analysis, analysis.baseline or analysis.methods[0])
    return parts | {"sequences": sequence_table(analysis)}


def _curve_plot(analysis: Analysis, measure: Measure) -> Figure:
    figure = Figure((5.2, 4.4), layout="constrained")
    axes = figure.add_subplot(xlim=(0, measure.highest), ylim=(0, 1), title=analysis.title)
    axes.set(xlabel=_THRESHOLD_NAMES[measure.key], ylabel=measure.name)
    for index, method in sorted(enumerate(analysis.methods), key=lambda item: -item[1].score(measure)):
        label = f"[{100 * method.score(measure):.1f}] {method.name}"
        axes.plot(measure.thresholds, method.curve(measure), label=label, **line_style(index))
    axes.grid(alpha=0.3)
    axes.legend(loc="lower left" if measure.key == "success" else "lower right", fontsize="small")
    return figure


def _radar(analysis: Analysis, measure: Measure) -> Figure:
    attributes = analysis.truth.attributes
    figure = Figure((5.2, 5 + 0.1 * len(analysis.methods)), layout="constrained")
    axes = figure.add_subplot(projection="polar", theta_offset=np.pi / 2, theta_direction=-1)
    angles = np.linspace(0, 2 * np.pi, len(attributes) + 1)
    for index, method in enumerate(analysis.methods):
        scores = [100 * method.score(measure, chosen) for chosen in attributes.values()]
        # The space keeps a name with a leading underscore in the legend.
        axes.plot(angles, [*scores, scores[0]], label=f" {method.name}", marker=".", **line_style(index))
    axes.set_xticks(angles[:-1], list(attributes))
    axes.set_ylim(bottom=max(0, axes.get_ylim()[0] - 10))
    axes.tick_params("y", labelsize="x-small")
    axes.set_title(f"{analysis.title}: {measure.name}")
    figure.legend(loc="outside lower center", ncols=2, fontsize="small")
    return figure
