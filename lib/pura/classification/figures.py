"""The figures of TRIBE's paper, as wide as a page."""

from collections.abc import Mapping

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from pura.classification.streams import Stream
from pura.report.styles import line_style, marker_of

_WIDTH, _FONT = 6.9, 8
_WINDOWS, _MOST_DOMAINS = 200, 5


def class_proportions(streams: Mapping[str, Stream]) -> Figure:
    """Over time, in the first domains of each stream."""
    figure = Figure((_WIDTH, 0.4 + 1.05 * len(streams)), layout="constrained")
    for axes, (title, stream) in zip(figure.subplots(len(streams), squeeze=False)[:, 0], streams.items(), strict=True):
        shown = stream.domains < _MOST_DOMAINS
        classes, labels = np.unique(stream.labels[shown], return_inverse=True)
        windows = np.array_split(labels, min(_WINDOWS, max(len(labels) // 8, 1)))
        shares = np.array([np.bincount(window, minlength=len(classes)) / len(window) for window in windows])
        edges = np.cumsum([0, *map(len, windows)])
        colors = colormaps["tab10" if len(classes) <= 10 else "tab20"]
        stacked = np.vstack([shares, shares[-1:]]).T
        axes.stackplot(
            edges,
            stacked,
            step="post",
            colors=colors(np.arange(len(classes)) % colors.N),
            linewidth=0,
            rasterized=len(classes) > 20,
        )
        for start in np.flatnonzero(np.diff(stream.domains[shown])) + 1:
            axes.axvline(start, color="black", linewidth=0.8)
        axes.set(xlim=(0, len(labels)), ylim=(0, 1), yticks=[0, 1])
        axes.set_title(title, fontsize=_FONT, pad=3)
        axes.set_ylabel("class share", fontsize=_FONT)
        axes.tick_params(labelsize=_FONT - 1)
    axes.set_xlabel("images seen; a colour is a class, and a line begins a domain", fontsize=_FONT)
    return figure


def errors_by_domain(title: str, errors: Mapping[str, Mapping[str, float]]) -> Figure:
    """Plots each method's error in each domain, in per cent."""
    figure = Figure((_WIDTH, 2.8), layout="constrained")
    axes = figure.add_subplot()
    domains = list(next(iter(errors.values())))
    for index, (method, values) in enumerate(errors.items()):
        axes.plot(
            list(values.values()),
            label=f" {method}",
            marker=marker_of(index),
            markersize=3,
            linewidth=1,
            **line_style(index),
        )
    axes.set_xticks(range(len(domains)), domains, rotation=30, ha="right")
    axes.set_ylim(0, 100)
    axes.set_title(title, fontsize=_FONT)
    axes.set_ylabel("error (%)", fontsize=_FONT)
    axes.tick_params(labelsize=_FONT - 1)
    axes.grid(alpha=0.35, linewidth=0.5)
    figure.legend(loc="outside right upper", fontsize=_FONT - 1, frameon=False)
    return figure
