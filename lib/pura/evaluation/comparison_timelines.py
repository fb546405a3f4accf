"""Why a method wins or loses: each sequence over time, and the gain along a continual stream."""

import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure

from pura.datasets.corruption import Corruption
from pura.datasets.layouts import has_target
from pura.datasets.sequence import Sequence
from pura.evaluation.comparison import Comparison
from pura.evaluation.jobs import stream_order
from pura.evaluation.run_folder import RunFolder
from pura.evaluation.test_sets import TestSet
from pura.report.html import render
from pura.report.styles import line_style
from pura.report.timelines import Timeline, parting_picture, parting_row, timeline_svg
from pura.scoring.analysis import Analysis
from pura.scoring.metrics import overlap
from pura.scoring.results import Results


def timelines(
    comparison: Comparison, condition: Corruption, benchmark: TestSet, analysis: Analysis
) -> dict[str, Markup]:
    """For each method beside the baseline, the sequences of its first run, from the largest gain down."""
    sequences = {sequence.name: sequence for sequence in benchmark.sequences}
    baseline = analysis.baseline
    assert baseline is not None
    before = next(iter(baseline.runs.values()))
    parts = {}
    for row, method in zip(comparison.rows, analysis.methods, strict=True):
        if method is baseline:
            continue
        after = next(iter(method.runs.values()))
        folder = comparison.run_folder(row, condition, comparison.seeds[0], benchmark)
        gains = 100 * (after.by_sequence(analysis.success) - before.by_sequence(analysis.success))
        runs = {baseline.name: before.results, method.name: after.results}
        ordered = sorted(
            zip(gains.tolist(), analysis.truth.labels, strict=True), key=lambda pair: pair[0], reverse=True
        )
        parts[row.file_name] = render(
            "timelines.html",
            heading=f"{method.name} against {baseline.name}, by the gain in {analysis.success.name}",
            sequences=(_sequence(sequences[name], gain, runs, folder) for gain, name in ordered),
        )
    return parts


def _sequence(sequence: Sequence, gain: float, runs: dict[str, Results], folder: RunFolder) -> dict[str, str]:
    """What the template shows of one sequence."""
    labels = sequence.labels.before(len(sequence))
    frames = labels.frames
    truth = labels.boxes[0]
    shown = []
    for title, results in runs.items():
        boxes = results.boxes[sequence.name][frames]
        with np.errstate(all="ignore"):
            overlaps = np.where(has_target(truth), np.nan_to_num(overlap(boxes, truth)), np.nan)
        confidences = results.confidences.get(sequence.name, np.full(len(sequence), np.nan))[frames]
        shown.append(Timeline(title, boxes, overlaps, confidences))
    signals = {name: values[frames - frames[0]] for name, values in folder.signals(sequence.name).items()}
    row = parting_row(*shown)
    jpeg = ""
    if row is not None:
        frame = sequence.frame(int(frames[row]), corrupt=folder.run.corruption)
        image = frame[..., :3] if sequence.visible else frame[..., 3:]
        jpeg = parting_picture(image, truth[row], shown, row, frames[row] + 1)
    shown_gain = round(gain, 1) + 0.0  # adding zero turns -0.0 into 0.0
    title = f"{sequence.name}: {shown_gain:+.1f}"
    return {"title": title, "svg": timeline_svg(frames + 1, shown, signals, row), "jpeg": jpeg}


def continual_plot(comparison: Comparison) -> Figure:
    """Each sequence's gain by its place in the stream, averaged over the seeds, each with its own order."""
    pairs = [(condition, benchmark) for condition in comparison.conditions for benchmark in comparison.benchmarks]
    figure = Figure((10, 0.6 + 2.4 * len(pairs)), layout="constrained")
    baseline = comparison.name_of(comparison.baseline)
    for axes, (condition, benchmark) in zip(figure.subplots(len(pairs), squeeze=False)[:, 0], pairs, strict=True):
        analysis = comparison.analysis(condition, [benchmark])
        by_place = _success_by_place(comparison, condition, analysis)
        places = np.arange(1, len(benchmark.truth.labels) + 1)
        for index, (name, scores) in enumerate(by_place.items()):
            if name != baseline:
                gains = scores - by_place[baseline]
                axes.plot(places, gains, ".", color=line_style(index)["color"], alpha=0.4)
                axes.plot(places, gains.cumsum() / places, label=f"{name}, mean so far", **line_style(index))
        axes.axhline(0, color="0.5", linewidth=0.8)
        axes.set(title=f"{benchmark.truth.title}, {condition.title}", xlabel="position in the stream")
        axes.set_ylabel(f"{analysis.success.name} over {baseline}")
        axes.locator_params("x", integer=True)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper", fontsize="small")
    return figure


def _success_by_place(comparison: Comparison, condition: Corruption, analysis: Analysis) -> dict[str, np.ndarray]:
    """For each method, its mean success at each place in the stream, in per cent."""
    names = list(analysis.truth.labels)
    by_place = {}
    for row, method in zip(comparison.rows, analysis.methods, strict=True):
        rows = []
        for (seed, _), run in zip(comparison.draws(row, condition), method.runs.values(), strict=True):
            order = [names.index(name) for name in stream_order(names, seed)]
            rows.append(run.by_sequence(analysis.success)[order])
        by_place[method.name] = 100 * np.mean(rows, 0)
    return by_place
