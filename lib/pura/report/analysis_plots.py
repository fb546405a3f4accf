"""Plots at the size of a paper's column, with the legend below, where it covers nothing."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from pura.datasets.rules import Measure
from pura.report.styles import line_style, marker_of
from pura.scoring.analysis import Analysis, Method

_WIDTH, _LEGEND_ROW = 3.25, 0.135  # inches
_FONT, _SMALL_FONT = 8, 7
_LEGEND_CHARACTERS, _HANDLE_CHARACTERS = 60, 6  # in one line across the column
_CLOSE = 0.06  # the range of the scores, under which a plot of their curves gets an inset
_INSET_TOP = 0.45
_INNERMOST = 0.25  # of a radar's radius, where each axis has its lowest score
THRESHOLD_NAMES = {
    "precision": "Centre error threshold (pixels)",
    "normalized_precision": "Normalised centre error threshold",
    "success": "Overlap threshold",
    "average_overlap": "Overlap threshold",
}


@dataclass(frozen=True)
class Plots:
    """The figures of an analysis, in which each tracker keeps its colour."""

    analysis: Analysis
    order: list[str]
    highlighted: str | None = None

    def curves(self, measure: Measure) -> Figure:
        axes = self._axes(2.35, xlim=(0, measure.highest), ylim=(0, 1))
        self._label(axes, THRESHOLD_NAMES[measure.key], measure.name)
        lines = {
            f"[{100 * method.score(measure):.1f}] {method.name}": self._plot(
                axes, method, measure.thresholds, method.curve(measure)
            )
            for method in sorted(self.analysis.methods, key=lambda method: -method.score(measure))
        }
        scores = [method.score(measure) for method in self.analysis.methods]
        if 0 < np.ptp(scores) < _CLOSE:
            self._add_inset(axes, measure)
        return _with_legend(axes, lines)

    def _add_inset(self, axes: Any, measure: Measure) -> None:
        """Enlarges the middle of curves that are too close to be told apart, in the corner that they leave free."""
        methods = sorted(self.analysis.methods, key=lambda method: -method.score(measure))
        middle = measure.highest / 2 if measure.read_at is None else measure.read_at
        span = middle + measure.highest * np.array([-0.05, 0.05])
        values = [np.interp(span, measure.thresholds, method.curve(measure)) for method in methods]
        curve = methods[0].curve(measure)
        left = 0.6 if curve[-1] > curve[0] else 0.14
        if np.min(values) < _INSET_TOP:
            return
        inset = axes.inset_axes(
            [left, 0.1, 0.36, 0.32], xlim=span, ylim=(np.min(values) - 0.003, np.max(values) + 0.003)
        )
        inset.tick_params(labelsize=_SMALL_FONT - 1, length=2, pad=1)
        inset.locator_params(nbins=3)
        for method in methods:
            self._plot(inset, method, measure.thresholds, method.curve(measure))

    def precision_recall(self, measure: Measure) -> Figure:
        axes = self._axes(2.35, xlim=(0, 1), ylim=(0, 1))
        self._label(axes, "Long-term recall", "Long-term precision")
        lines = {}
        for method in sorted(self.analysis.methods, key=lambda method: -method.score(measure)):
            precision, recall = np.split(method.curve(measure), 2)
            label = f"[{100 * method.score(measure):.1f}] {method.name}"
            lines[label] = self._plot(axes, method, recall, precision)
        return _with_legend(axes, lines)

    def radar(self, measure: Measure) -> Figure:
        """Scores by attribute. Each axis runs from its lowest score to its highest, which stand by its name."""
        attributes, methods = self.analysis.truth.attributes, self.analysis.ranking
        axes = self._axes(3.3, f": {measure.name}", projection="polar", theta_offset=np.pi / 2, theta_direction=-1)
        angles = np.linspace(0, 2 * np.pi, len(attributes) + 1)
        scores = 100 * np.array([[method.score(measure, has) for has in attributes.values()] for method in methods])
        highest = scores.max(0)
        lowest = scores.min(0) if len(methods) > 1 else np.zeros(len(attributes))
        highest = highest if len(methods) > 1 else np.full(len(attributes), 100)
        radii = 1 - (1 - _INNERMOST) * (highest - scores) / np.maximum(highest - lowest, 1e-9)
        lines = {
            method.name: self._plot(axes, method, angles, [*row, row[0]], linewidth=0.9)
            for method, row in zip(methods, radii, strict=True)
        }
        ranges = zip(attributes, lowest, highest, strict=True)
        axes.set_xticks(angles[:-1], [f"{name}\n{low:.1f}–{high:.1f}" for name, low, high in ranges])
        axes.tick_params("x", pad=6, labelsize=_SMALL_FONT - 1)
        axes.set(ylim=(0, 1.04), yticks=np.linspace(_INNERMOST, 1, 4), yticklabels=[])
        axes.spines[:].set_visible(False)
        return _with_legend(axes, lines)

    def speed(self, speeds: Mapping[str, float], batches: Mapping[str, int]) -> Figure:
        """Success against frames a second. The legend names the batch size of a tracker that was timed in batches."""
        success = self.analysis.success
        axes = self._axes(2.35, xscale="log")
        self._label(axes, "Frames a second", success.name)
        lines = {}
        for method in self.analysis.ranking:
            if method.name in speeds:
                marker = {"marker": marker_of(self.order.index(method.name)), "markersize": 5, "linestyle": ""}
                batch = batches.get(method.name, 1)
                label = f"{method.name} (throughput at batch {batch})" if batch > 1 else method.name
                lines[label] = self._plot(axes, method, speeds[method.name], 100 * method.score(success), **marker)
        axes.set_xlim(min(speeds.values()) / 2, 2 * max(speeds.values()))
        axes.xaxis.set(
            major_locator=LogLocator(subs=(1, 2, 5)),
            major_formatter=FuncFormatter(lambda value, _: f"{value:g}"),
            minor_formatter=NullFormatter(),
        )
        return _with_legend(axes, lines)

    def _axes(self, height: float, subtitle: str = "", **options: Any) -> Any:
        axes = Figure((_WIDTH, height), layout="constrained").add_subplot(**options)
        axes.set_title(self.analysis.title + subtitle, fontsize=_FONT, wrap=True)
        axes.tick_params(labelsize=_SMALL_FONT)
        axes.grid(True, alpha=0.35, linewidth=0.5)
        return axes

    def _label(self, axes: Any, x: str, y: str) -> None:
        axes.set_xlabel(x, fontsize=_FONT)
        axes.set_ylabel(y, fontsize=_FONT)

    def _plot(self, axes: Any, method: Method, x: Any, y: Any, **options: Any) -> Any:
        # Drawn best first, for the legend's order, and stacked best on top.
        style = line_style(self.order.index(method.name)) | {"linewidth": 1.2, "zorder": 3 - len(axes.lines) / 1000}
        style |= options
        if method.name == self.highlighted:
            style |= {"linewidth": 1.6 * style["linewidth"], "zorder": 4}
        return axes.plot(x, y, **style)[0]


def _with_legend(axes: Any, lines: Mapping[str, Any]) -> Figure:
    figure = axes.figure
    most = _LEGEND_CHARACTERS - _HANDLE_CHARACTERS - 6
    labels = [label if len(label) <= most else f"{label[: most // 2]}…{label[-most // 2 + 1 :]}" for label in lines]
    columns = min(_LEGEND_CHARACTERS // (max(map(len, labels)) + _HANDLE_CHARACTERS), 3)
    figure.set_figheight(figure.get_figheight() + _LEGEND_ROW * math.ceil(len(labels) / columns))
    spacing = {"columnspacing": 1, "handlelength": 1.8, "handletextpad": 0.5, "labelspacing": 0.3, "borderpad": 0}
    # The space keeps a name with a leading underscore in the legend.
    labels = [f" {label}" for label in labels]
    figure.legend(
        lines.values(),
        labels,
        loc="outside lower center",
        ncols=columns,
        fontsize=_SMALL_FONT,
        frameon=False,
        **spacing,
    )
    return figure
