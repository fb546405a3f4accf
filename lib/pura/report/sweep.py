"""A grid of a method's options: the score against each option, and the ablation table."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from matplotlib.figure import Figure

from pura.report.styles import line_style, marker_of
from pura.report.table import Cell, Column, Number, Table, ranked
from pura.tta.spec import as_text

_WIDTH, _FONT = 3.25, 8  # of one panel, as wide as a paper's column


class SweptValue(Protocol):
    """One point of a grid: a method, or a tracker under a method, with its options."""

    @property
    def label(self) -> str: ...

    @property
    def method(self) -> str:
        """The name that it shares with the other points of its grid."""

    @property
    def options(self) -> dict[str, Any]: ...

    @property
    def swept(self) -> tuple[str, ...]:
        """The options in which it differs from those points."""

    def value_of(self, option: str) -> str | None: ...


def sweep_parts(
    methods: Sequence[SweptValue],
    scores: Mapping[str, np.ndarray],
    measure: str,
    baseline: int | None,
    lowest_wins: bool = False,
) -> dict[str, Table | Figure]:
    """For each condition, `scores` has a row a method: its score, and the ends of its interval, which may be NaN."""
    swept = dict.fromkeys((spec.method, option) for spec in methods for option in spec.swept)
    if not swept:
        return {}
    plots = {
        f"sweep_{method}_{option}": _plot(methods, method, option, scores, measure, baseline)
        for method, option in swept
    }
    return {"ablation": _table(methods, scores, measure, baseline, lowest_wins), **plots}


def _value(spec: SweptValue, option: str) -> str:
    return spec.value_of(option) or "-"


def _table(
    methods: Sequence[SweptValue],
    scores: Mapping[str, np.ndarray],
    measure: str,
    baseline: int | None,
    lowest_wins: bool,
) -> Table:
    named = dict.fromkeys(option for spec in methods for option in spec.options)
    values_of = {option: {_value(spec, option) for spec in methods} - {"-"} for option in named}
    options = [option for option in named if len(values_of[option]) > 1]
    rows: list[list[Cell]] = [[spec.method, *(_value(spec, option) for option in options)] for spec in methods]
    for values in scores.values():
        for index, (row, score) in enumerate(zip(rows, ranked(values[:, 0].tolist(), lowest_wins), strict=True)):
            has_interval = index != baseline and np.isfinite(values[index]).all()
            row.append([score, *map(Number, values[index, 1:].tolist())] if has_interval else [score])
    columns = [
        *map(Column, ["method", *options]),
        *(Column(name, ("", "low", "high"), "{} [{}, {}]") for name in scores),
    ]
    over = "the seeds" if baseline is None else f"the sequences, paired with {methods[baseline].label}"
    has_intervals = any(np.isfinite(values[:, 1]).any() for values in scores.values())
    title = f"{measure} for each setting"
    if has_intervals:
        title += f", with a 95% interval over {over}"
    return Table(title, columns, rows)


def _plot(
    methods: Sequence[SweptValue],
    method: str,
    option: str,
    scores: Mapping[str, np.ndarray],
    measure: str,
    baseline: int | None,
) -> Figure:
    lines: dict[str, list[int]] = defaultdict(list)
    for index, spec in enumerate(methods):
        if spec.method == method and option in spec.swept:
            others = (f"{key}={as_text(value)}" for key, value in spec.options.items() if key != option)
            lines[", ".join(others) or method].append(index)
    plotted = [methods[index] for members in lines.values() for index in members]
    values = list(dict.fromkeys(_value(spec, option) for spec in plotted))
    columns = min(len(scores), 2)
    legend = 0.16 * (len(lines) + 1)
    panel_rows = math.ceil(len(scores) / columns)
    figure = Figure((_WIDTH * columns, 2.1 * panel_rows + legend), layout="constrained")
    for place, (condition, rows) in enumerate(scores.items(), 1):
        axes: Any = figure.add_subplot(panel_rows, columns, place)
        for order, (label, members) in enumerate(lines.items()):
            nudge = 0.3 * (order - (len(lines) - 1) / 2) / len(lines)  # so that no interval hides another
            places = [values.index(_value(methods[at], option)) + nudge for at in members]
            score, low, high = rows[members].T
            style = line_style(order) | {"marker": marker_of(order), "markersize": 3.5, "linewidth": 1, "capsize": 2}
            axes.errorbar(places, score, np.nan_to_num([score - low, high - score]).clip(0), label=label, **style)
        if baseline is not None and not methods[baseline].swept:
            axes.axhline(rows[baseline, 0], color="0.4", linestyle="--", linewidth=0.8, label=methods[baseline].label)
        axes.set_xticks(range(len(values)), values)
        axes.set_title(f"{method}, {condition}", fontsize=_FONT)
        axes.set_xlabel(option, fontsize=_FONT)
        axes.set_ylabel(measure, fontsize=_FONT)
        axes.tick_params(labelsize=_FONT - 1)
        axes.grid(alpha=0.35, linewidth=0.5)
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside lower center", ncols=columns, fontsize=_FONT - 1, frameon=False
    )
    return figure
