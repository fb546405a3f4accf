"""Chosen frames side by side, as wide as a page: every pixel of the images, under vector boxes and text."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.patheffects import withStroke

from pura.datasets.corruption import CLEAN, Corruption
from pura.datasets.layouts import has_target
from pura.datasets.sequence import Sequence
from pura.errors import PuraError
from pura.report.page import write_figure
from pura.report.styles import LABEL_COLOR, line_style
from pura.scoring.metrics import overlap

_WIDTH, _LEGEND_ROW = 6.9, 0.17  # inches
_FRAMES, _MOST_PIXELS = 6, 2**15
_LEGEND_CHARACTERS = 120
_LABEL_STYLE = {"color": [part / 255 for part in LABEL_COLOR], "linestyle": "-"}


def write_strip(
    sequence: Sequence,
    trackers: Mapping[str, np.ndarray],
    stem: Path,
    numbers: list[int] | None = None,
    corrupt: Corruption = CLEAN,
    zoom: float = 1,
) -> None:
    """Writes frames with their boxes as a PDF and a PNG. `numbers` count from 1; by default they are spread out."""
    labelled = sequence.labels.frames[sequence.labels.frames < len(sequence)]
    numbers = numbers or np.unique(labelled[np.linspace(0, len(labelled) - 1, _FRAMES).astype(int)] + 1).tolist()
    if max(numbers) > len(sequence):
        raise PuraError(f"{sequence.name} has no frame {max(numbers)}; choose --frames from 1 to {len(sequence)}")
    height, width = sequence.frame(numbers[0] - 1).shape[:2]
    if width * len(numbers) > _MOST_PIXELS:
        raise PuraError(f"a strip is at most {_MOST_PIXELS} pixels wide; choose up to {_MOST_PIXELS // width} --frames")
    styles = [_LABEL_STYLE, *map(line_style, range(len(trackers)))]
    names = [" label", *(f" {name}" for name in trackers)]
    columns = max(_LEGEND_CHARACTERS // (max(map(len, names)) + 6), 1)
    dpi = width * len(numbers) / _WIDTH
    legend = _LEGEND_ROW * (0.4 + -(-len(names) // columns))
    rows = len(sequence.streams)
    figure = Figure((_WIDTH, rows * height / dpi + legend))
    edges = {"left": 0, "right": 1, "top": 1, "bottom": legend / figure.get_figheight(), "wspace": 0, "hspace": 0}
    grid = figure.subplots(rows, len(numbers), squeeze=False, gridspec_kw=edges)
    for column, number in zip(grid.T, numbers, strict=True):
        frame = sequence.frame(number - 1, corrupt=corrupt)
        labels = sequence.labels
        for axes, kind in zip(column, sequence.streams, strict=True):
            image, file = (frame[..., :3], 0) if kind == "visible" else (frame[..., 3:], -1)
            boxes = [
                labels.boxes[file, labels.frames == number - 1],
                *(rows[number - 1 : number] for rows in trackers.values()),
            ]
            _draw(axes, image, boxes, styles)
            if zoom > 1:
                _zoom(axes, sequence, number - 1, np.array([width, height]), zoom)
        outline = [withStroke(linewidth=1.5, foreground="black")]
        column[0].text(
            0.03,
            0.96,
            f"#{number}",
            transform=column[0].transAxes,
            va="top",
            color="yellow",
            size=8,
            path_effects=outline,
        )
    handles = [Rectangle((0, 0), 1, 1, fill=False, linewidth=1.2, **style) for style in styles]
    figure.legend(
        handles,
        names,
        loc="lower center",
        ncols=columns,
        fontsize=8,
        frameon=False,
        borderpad=0,
        borderaxespad=0.2,
        columnspacing=1,
        handletextpad=0.3,
        labelspacing=0.3,
    )
    write_figure(figure, stem, dpi)


def write_views(
    rows: Mapping[str, tuple[list[np.ndarray], np.ndarray]], labels: np.ndarray, numbers: list[int], stem: Path
) -> None:
    """A row for each tracker, with the visible frames as it saw them, and its boxes."""
    height, width = next(iter(rows.values()))[0][0].shape[:2]
    dpi = width * len(numbers) / (_WIDTH - _LEGEND_ROW)
    figure = Figure((_WIDTH, len(rows) * height / dpi))
    edges = {"left": _LEGEND_ROW / _WIDTH, "right": 1, "top": 1, "bottom": 0, "wspace": 0, "hspace": 0}
    grid = figure.subplots(len(rows), len(numbers), squeeze=False, gridspec_kw=edges)
    for place, (row, (name, (frames, boxes))) in enumerate(zip(grid, rows.items(), strict=True)):
        row[0].set_ylabel(name, fontsize=8, labelpad=2)
        for axes, number in zip(row, numbers, strict=True):
            shown = [rows[number - 1 : number] for rows in (labels, boxes)]
            _draw(axes, frames[number - 1][..., :3], shown, [_LABEL_STYLE, line_style(place)])
    write_figure(figure, stem, dpi)


def most_different_frames(sequence: Sequence, first: np.ndarray, second: np.ndarray) -> list[int]:
    """Frame numbers that lie apart in time. Those come first in which one of two trackers is right."""
    count = min(len(first), len(second), len(sequence))
    labels = sequence.labels.before(count)
    with np.errstate(all="ignore"):
        difference = 1 - np.nan_to_num(overlap(first[:count], second[:count]))
        right = [np.nan_to_num(overlap(boxes[labels.frames], labels.boxes[0])) for boxes in (first, second)]
    difference[labels.frames] += np.abs(right[0] - right[1])
    chosen: list[int] = []
    reach = count // (3 * _FRAMES)
    while len(chosen) < _FRAMES and difference.max() >= 0:
        chosen.append(index := int(difference.argmax()))
        difference[max(index - reach, 0) : index + reach + 1] = -1
    return sorted(index + 1 for index in chosen)


def _zoom(axes: Any, sequence: Sequence, index: int, size: np.ndarray, zoom: float) -> None:
    """Around the nearest label, inside the frame."""
    shown = has_target(sequence.labels.boxes[0])
    box = sequence.labels.boxes[0, shown][np.abs(sequence.labels.frames[shown] - index).argmin()]
    left, top = (box[:2] + (box[2:] - size / zoom) / 2).clip(0, size - size / zoom)
    axes.set(xlim=(left, left + size[0] / zoom), ylim=(top + size[1] / zoom, top))


def _draw(axes: Any, image: np.ndarray, boxes: list[np.ndarray], styles: list[dict[str, Any]]) -> None:
    """`boxes` has one row or none for each style."""
    axes.imshow(image, interpolation="none", aspect="auto", extent=(0, image.shape[1], len(image), 0))
    axes.set(autoscale_on=False, xticks=[], yticks=[])
    axes.spines[:].set(color="white", linewidth=0.8)
    for rows, style in zip(boxes, styles, strict=True):
        for x, y, w, h in rows[has_target(rows)]:
            axes.add_patch(Rectangle((x, y), w, h, fill=False, linewidth=0.9, **style))
