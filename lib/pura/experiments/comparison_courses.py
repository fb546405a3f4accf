"""Why a method wins or loses: each sequence over time, and the gain along a continual stream."""

import html

import numpy as np
from matplotlib.figure import Figure

from pura.data.corruption import Corruption
from pura.data.layouts import has_target
from pura.data.sequence import Sequence
from pura.experiments.comparison import Comparison
from pura.experiments.jobs import stream_order
from pura.experiments.run_folder import RunFolder
from pura.experiments.test_sets import TestSet
from pura.report.courses import Course, course_markup, parting_row
from pura.report.page import Markup
from pura.report.styles import line_style
from pura.scoring.analysis import Analysis
from pura.scoring.metrics import overlap
from pura.scoring.results import Results


def courses(comparison: Comparison, condition: Corruption, benchmark: TestSet, analysis: Analysis) -> dict[str, Markup]:
    """For each method beside the baseline, the sequences of its first run, from the largest gain down."""
    sequences, baseline, parts = {one.name: one for one in benchmark.sequences}, analysis.baseline, {}
    assert baseline is not None
    before = next(iter(baseline.runs.values()))
    for spec, method in zip(comparison.methods, analysis.methods, strict=True):
        if method is not baseline:
            after, folder = (
                next(iter(method.runs.values())),
                comparison.run_folder(spec, condition, comparison.seeds[0], benchmark),
            )
            gains = 100 * (after.by_sequence(analysis.success) - before.by_sequence(analysis.success))
            runs = {baseline.name: before.results, method.name: after.results}
            ordered = sorted(zip(gains.tolist(), analysis.truth.labels, strict=True), key=lambda pair: -pair[0])
            blocks = (_sequence(sequences[name], gain, runs, folder) for gain, name in ordered)
            heading = f"{method.name} against {baseline.name}, by the gain in {analysis.success.name}"
            parts[spec.label] = Markup(f"<h2>{html.escape(heading)}</h2>{''.join(blocks)}")
    return parts


def _sequence(sequence: Sequence, gain: float, runs: dict[str, Results], folder: RunFolder) -> str:
    labels, name, shown = sequence.labels.before(len(sequence)), sequence.name, []
    frames, truth = labels.frames, labels.boxes[0]
    for title, results in runs.items():
        boxes = results.boxes[name][frames]
        with np.errstate(all="ignore"):
            overlaps = np.where(has_target(truth), np.nan_to_num(overlap(boxes, truth)), np.nan)
        confidences = results.confidences.get(name, np.full(len(sequence), np.nan))[frames]
        shown.append(Course(title, boxes, overlaps, confidences))
    signals = {key: values[frames - frames[0]] for key, values in folder.signals(name).items()}
    row, image = parting_row(*shown), None
    if row is not None:
        frame = sequence.frame(int(frames[row]), corrupt=folder.run.corruption)
        image = frame[..., :3] if sequence.visible else frame[..., 3:]
    return course_markup(f"{name}: {round(gain, 1) + 0.0:+.1f}", frames + 1, truth, shown, signals, row, image)


def continual_plot(comparison: Comparison) -> Figure:
    """Each sequence's gain by its place in the stream, averaged over the seeds, each with its own order."""
    pairs = [(condition, benchmark) for condition in comparison.conditions for benchmark in comparison.benchmarks]
    figure = Figure((10, 0.6 + 2.4 * len(pairs)), layout="constrained")
    for axes, (condition, benchmark) in zip(figure.subplots(len(pairs), squeeze=False)[:, 0], pairs, strict=True):
        analysis, names, by_place = comparison.analysis(condition, [benchmark]), list(benchmark.truth.labels), {}
        for spec, method in zip(comparison.methods, analysis.methods, strict=True):
            runs = zip(comparison.draws(spec, condition), method.runs.values(), strict=True)
            by_place[method.name] = 100 * np.mean(
                [
                    run.by_sequence(analysis.success)[list(map(names.index, stream_order(names, seed)))]
                    for (seed, _), run in runs
                ],
                0,
            )
        baseline, places = comparison.name_of(comparison.baseline), np.arange(1, len(names) + 1)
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
