"""An analysis as tables, in per cent."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pura.report.table import Cell, Column, Number, Table, ranked
from pura.scoring.analysis import Analysis, Difference, Method

_MOVERS = 5


def overall_table(analysis: Analysis) -> Table:
    """Each tracker's scores, and its differences from the baseline."""
    methods, baseline = analysis.methods, analysis.baseline
    seeded = any(len(method.runs) > 1 for method in methods)
    columns = [Column("tracker")]
    rows: list[list[Cell]] = [[method.name] for method in methods]
    if seeded:
        columns.append(Column("runs"))
        for row, method in zip(rows, methods, strict=True):
            row.append(str(len(method.runs)))
    for measure in analysis.measures:
        columns.append(Column(measure.name, ("", "deviation"), "{} ± {}") if seeded else Column(measure.name))
        scores = ranked([100 * method.score(measure) for method in methods])
        for row, method, score in zip(rows, methods, scores, strict=True):
            row.append([score, Number(100 * method.deviation(measure))] if len(method.runs) > 1 else [score])
    if baseline is None:
        return Table(analysis.title, columns, rows, analysis.notes)
    usual = analysis.truth.rule.measures
    long_term = analysis.measures[len(usual) :]
    for measure in (*usual, *long_term[-1:]):
        differences = [None if method is baseline else method.difference(baseline, measure) for method in methods]
        count = None if measure is analysis.success else 1
        columns += difference_columns(measure.name)[:count]
        for row, difference in zip(rows, differences, strict=True):
            row += difference_cells(difference)[:count]
    title = f"{analysis.title}; Δ against {baseline.name}, with a paired 95% interval"
    return Table(title, columns, rows, analysis.notes)


def benchmarks_table(analyses: list[Analysis], order: Sequence[str] = ()) -> Table:
    """Trackers against benchmarks. Those in `order` come first."""
    scored = [method.name for analysis in analyses for method in analysis.methods]
    names = list(dict.fromkeys([*order, *scored]))
    columns = [Column("tracker")]
    rows = list[list[Cell]]([name] for name in names)
    for analysis in analyses:
        for measure in analysis.measures:
            known = {method.name: 100 * method.score(measure) for method in analysis.methods}
            columns.append(Column(measure.name, group=analysis.truth.title))
            for row, score in zip(rows, ranked([known.get(name, np.nan) for name in names]), strict=True):
                row.append([score])
    notes = [note for analysis in analyses for note in analysis.notes]
    return Table("; ".join(analysis.title for analysis in analyses), columns, rows, notes)


def difference_columns(name: str) -> list[Column]:
    """The columns for a difference in the measure of this name."""
    return [
        Column(f"Δ{name}", ("", "low", "high"), "{} [{}, {}]"),
        Column("won / lost", ("won", "lost")),
        Column("verdict"),
    ]


def difference_cells(difference: Difference | None) -> list[Cell]:
    """The cells for those columns; empty ones for the baseline itself."""
    if difference is None:
        return [[], [], ""]
    counts = [Number(count, ".0f") for count in (difference.won, difference.lost)]
    return [
        [Number(100 * value, "+.1f") for value in difference[:3] if not np.isnan(value)],
        counts,
        difference.verdict,
    ]


def attribute_table(analysis: Analysis) -> Table:
    """Each tracker's scores on the sequences of each attribute."""
    subsets = analysis.truth.attributes | {"ALL": np.ones(len(analysis.truth.labels), bool)}
    values = [
        [[method.score(measure, chosen) for method in analysis.methods] for measure in analysis.measures]
        for chosen in subsets.values()
    ]
    table = _by_method(analysis, "attribute", list(subsets), np.array(values))
    legend = analysis.truth.benchmark.attribute_names
    explained = []
    for name, has in subsets.items():
        meaning = f"{legend[name]}, " if name in legend else ""
        explained.append(f"{name}: {meaning}{has.sum()}")
    return replace(table, legend=f"The attributes, with their numbers of sequences. {'; '.join(explained)}.")


def sequence_table(analysis: Analysis) -> Table:
    """Each tracker's scores on each sequence."""
    values = [[method.by_sequence(measure) for method in analysis.methods] for measure in analysis.measures]
    return _by_method(analysis, "sequence", list(analysis.truth.labels), np.array(values).transpose(2, 0, 1))


def movers_table(analysis: Analysis, baseline: Method) -> Table:
    """For each method, the sequences where its success lies furthest above and below the baseline's."""
    success = analysis.success
    names = list(analysis.truth.labels)
    before = 100 * baseline.by_sequence(success)
    rows: list[list[Cell]] = []
    for method in analysis.methods:
        after = 100 * method.by_sequence(success)
        change = np.nan_to_num(after - before)
        order = np.argsort(-change, kind="stable")
        largest_gains = order[change[order] > 0][:_MOVERS]
        largest_losses = order[change[order] < 0][-_MOVERS:]
        for row in (*largest_gains, *largest_losses):
            numbers = Number(before[row]), Number(after[row]), Number(change[row], "+.1f")
            rows.append([method.name, names[row], *([number] for number in numbers)])
    columns = map(Column, ["tracker", "sequence", f"baseline {success.name}", success.name, "change"])
    return Table(
        f"{analysis.title}: largest gains and losses against {baseline.name}", [*columns], rows, analysis.notes
    )


def _by_method(analysis: Analysis, kind: str, names: list[str], values: np.ndarray) -> Table:
    """`values` is rows × measures × methods."""
    parts = [measure.name for measure in analysis.measures]
    columns = [Column(kind), *(Column(method.name, parts) for method in analysis.methods)]
    rows: list[list[Cell]] = []
    for name, by_measure in zip(names, (100 * values).tolist(), strict=True):
        by_method = zip(*map(ranked, by_measure), strict=True)
        rows.append([name, *by_method])
    return Table(f"{analysis.title}: {' / '.join(parts)} by {kind}", columns, rows, analysis.notes)
