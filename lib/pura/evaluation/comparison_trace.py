"""How PURA's statistics drift over one sequence of a comparison."""

import dataclasses
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from pura.datasets.fingerprint import Fingerprint
from pura.engine.scheduler import run_alone
from pura.evaluation.comparison import Comparison
from pura.evaluation.comparison_rows import ComparedTracker
from pura.files import read_record, write_json
from pura.tracker.loop import follow, from_first_boxes

FORMAT = 1
_TRACED_FRAMES = 400


def trace_plot(comparison: Comparison, device: str | None) -> Figure | None:
    """The plot of the drift of `pura`, or else of the first method of its family."""
    family = [row for row in comparison.rows if hasattr(row.spec.adapter_class, "trace")]
    if not family:
        return None
    traced = next((row for row in family if row.spec.label == "pura"), family[0])
    return _plot(_trace(comparison, traced, device))


def _trace(comparison: Comparison, row: ComparedTracker, device: str | None) -> dict[str, Any]:
    """The adapter's trace over the start of one sequence, kept so that a rerun need not track it again."""
    sequence = comparison.benchmarks[0].sequences[0].shortened(_TRACED_FRAMES + 1)
    corruption = dataclasses.replace(comparison.conditions[-1], seed=comparison.seeds[0])
    folder = comparison.run_folder(row, corruption, corruption.seed, comparison.benchmarks[0])
    first_box = folder.run.first_box(sequence)
    path = folder.path / "trace.json"
    key = [sequence.name, Fingerprint(sequence).checksum(), first_box.tolist(), folder.run.record.digest()]
    if path.exists() and (kept := read_record(path, FORMAT)).get("key") == key:
        return kept
    frames = sequence.frames(int(sequence.labels.frames[0]), corrupt=corruption)
    rows = []
    with folder.run.tracker.build(device, corruption.seed).taken() as target:
        prompted = from_first_boxes(frames, {target: first_box})
        run_alone(follow(prompted, lambda results: rows.append(target.adapter.trace())))
    title = f"{row.label} on {sequence.name}, {corruption.title}: mean over the adapted layers"
    record = {"format": FORMAT, "key": key, "title": title, "course": rows}
    write_json(path, record)
    return record


def _plot(record: dict[str, Any]) -> Figure:
    figure = Figure((10, 4.5), layout="constrained")
    above, below = figure.subplots(2, sharex=True)
    drift = np.array([row["drift"] for row in record["course"]])
    momentum = np.array([row["momentum"] for row in record["course"]])
    count = np.array([row["recoveries"] for row in record["course"]])
    recoveries = np.flatnonzero(np.diff(count)) + 1
    above.plot(drift, label="distance from the checkpoint's statistics, as a fraction of their length")
    above.plot(recoveries, drift[recoveries], ".", markersize=3, label="recovery")
    above.set(title=record["title"], ylabel="drift")
    above.legend(fontsize="small")
    below.plot(momentum, drawstyle="steps-post")
    below.set(xlabel="frame", ylabel="momentum")
    return figure
