"""The errors of methods on a stream, as a table, JSON and a page."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from pura.classification.figures import class_proportions, errors_by_domain
from pura.classification.runner import Predictions
from pura.classification.streams import Stream
from pura.report.page import write_report
from pura.report.styles import line_style
from pura.report.table import Cell, Column, Number, Table, ranked

_KEYS = ("error", "class_error")
_PLOTTED_WINDOWS = 25


def errors(labels: np.ndarray, predictions: np.ndarray, domains: np.ndarray) -> dict[str, float]:
    """The fraction of wrong predictions; and each class's, averaged over a domain's classes and then the domains."""
    wrong = labels != predictions
    by_domain = []
    for domain in np.unique(domains):
        inside = domains == domain
        by_class = [wrong[inside & (labels == label)].mean() for label in np.unique(labels[inside])]
        by_domain.append(np.mean(by_class))
    return {"error": float(wrong.mean()), "class_error": float(np.mean(by_domain))}


@dataclass(frozen=True)
class StreamReport:
    """The errors of several methods on one stream."""

    title: str
    notes: list[str]
    domains: list[str]
    stream: Stream
    outcomes: dict[str, Predictions]

    def as_json(self) -> dict[str, Any]:
        return {name: self._entry(outcome) for name, outcome in self.outcomes.items()}

    def table(self) -> Table:
        entries = list(self.as_json().values())
        groups = {name: [entry["domains"][name] for entry in entries] for name in entries[0]["domains"]}
        groups["all"] = entries
        body: list[list[Cell]] = [[name] for name in self.outcomes]
        for of_methods in groups.values():
            by_key = [ranked([100 * found[key] for found in of_methods], lowest_wins=True) for key in _KEYS]
            for index, row in enumerate(body):
                row.append([numbers[index] for numbers in by_key])
        for row, entry in zip(body, entries, strict=True):
            row.append([Number(1000 * entry["seconds_per_batch"], ".0f")])
        columns = [Column("method"), *(Column(name, _KEYS) for name in groups), Column("ms a batch")]
        return Table(f"{self.title}: error / mean class error, in %", columns, body, self.notes)

    def write(self, folder: Path, more: Mapping[str, Table | Figure]) -> Path:
        by_domain = {
            name: {domain: 100 * scores["error"] for domain, scores in entry["domains"].items()}
            for name, entry in self.as_json().items()
        }
        parts: dict[str, Table | Figure] = {
            "errors": self.table(),
            **more,
            "by_domain": errors_by_domain(self.title, by_domain),
            "proportions": class_proportions({self.title: self.stream}),
            "over_time": self._course(),
            "stream": self._classes(),
        }
        return write_report(folder, self.title, self.notes, parts)

    def _entry(self, outcome: Predictions) -> dict[str, Any]:
        labels = self.stream.labels
        domains = self.stream.domains
        by_domain = {}
        for index in np.unique(domains):
            inside = domains == index
            by_domain[self.domains[index]] = errors(labels[inside], outcome.predictions[inside], domains[inside])
        return {
            **errors(labels, outcome.predictions, domains),
            "domains": by_domain,
            "seconds_per_batch": outcome.seconds / len(self.stream),
            "updates": outcome.updates,
        }

    def _course(self) -> Figure:
        window = max(len(self.stream.labels) // _PLOTTED_WINDOWS, 1)
        figure, axes = self._timeline(f"error over the last {window} images (%)")
        for index, (name, outcome) in enumerate(self.outcomes.items()):
            wrong = np.r_[0, np.cumsum(outcome.predictions != self.stream.labels)]
            recent = 100 * (wrong[window:] - wrong[:-window]) / window
            axes.plot(np.arange(window, len(wrong)), recent, label=name, linewidth=1, **line_style(index))
        axes.set_ylim(0, 100)
        figure.legend(loc="outside right upper", fontsize="small")
        return figure

    def _classes(self) -> Figure:
        figure, axes = self._timeline("class")
        labels = self.stream.labels
        axes.scatter(np.arange(len(labels)), labels, s=40, c=labels % 10, marker="|", cmap="tab10", rasterized=True)
        return figure

    def _timeline(self, label: str) -> tuple[Figure, Any]:
        figure = Figure((12, 4), layout="constrained")
        axes = figure.add_subplot(xlim=(0, len(self.stream.labels)), xlabel="images seen", ylabel=label)
        present, starts = np.unique(self.stream.domains, return_index=True)
        for start in starts[1:]:
            axes.axvline(start, color="0.7", linewidth=0.8)
        names = [self.domains[at] for at in present]
        axes.secondary_xaxis("top").set_xticks(starts, names, rotation=20, ha="left", fontsize="small")
        return figure, axes
