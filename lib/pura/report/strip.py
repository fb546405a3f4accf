"""Chosen frames side by side, as wide as a page, under vector boxes and text."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import cv2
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
_FRAMES, _MOST_FRAMES, _MOST_SEQUENCES = 6, 24, 24
_MOST_DPI = 450
_LEGEND_CHARACTERS = 120
_LABEL_STYLE = {"color": [part / 255 for part in LABEL_COLOR], "linestyle": "-", "linewidth": 0.9, "zorder": 3}
Style = dict[str, Any]


class Strip(NamedTuple):
    """A sequence with each tracker's boxes. `numbers` are its frames, from 1; by default six that are spread out."""

    sequence: Sequence
    trackers: Mapping[str, np.ndarray]
    numbers: list[int] | None = None

    def frames(self) -> list[int]:
        """Raises `PuraError` for a frame that the sequence lacks."""
        name, length = self.sequence.name, len(self.sequence)
        labelled = self.sequence.labels.before(length).frames + 1
        numbers = self.numbers or np.unique(labelled[np.linspace(0, len(labelled) - 1, _FRAMES).astype(int)]).tolist()
        if max(numbers) > length:
            raise PuraError(f"{name} has no frame {max(numbers)}; choose --frames from 1 to {length}")
        return numbers


def write_strips(
    strips: list[Strip], stem: Path, corrupt: Corruption = CLEAN, zoom: float = 1, highlighted: str | None = None
) -> None:
    """Writes frames with their boxes as a PDF and a PNG, with a row for each stream of each sequence.

    The ground truth lies on top, and then the `highlighted` tracker, or else the first.
    """
    count = max(len(strip.frames()) for strip in strips)
    if count > _MOST_FRAMES or len(strips) > _MOST_SEQUENCES:
        raise PuraError(f"a figure has at most {_MOST_SEQUENCES} sequences of {_MOST_FRAMES} frames; choose fewer")
    styles = _styles(list(strips[0].trackers), highlighted)
    sizes = [strip.sequence.frame(0).shape[1::-1] for strip in strips]
    margin = _LEGEND_ROW if len(strips) > 1 else 0  # for the sequences' names
    cell = (_WIDTH - margin) / count
    heights = [cell * h / w for strip, (w, h) in zip(strips, sizes, strict=True) for _ in strip.sequence.streams]
    columns = max(_LEGEND_CHARACTERS // (max(map(len, styles)) + 6), 1)
    legend = _LEGEND_ROW * (0.4 + math.ceil(len(styles) / columns))
    figure = Figure((_WIDTH, sum(heights) + legend))
    edges = {"left": margin / _WIDTH, "right": 1, "top": 1, "bottom": legend / figure.get_figheight()}
    layout = edges | {"wspace": 0, "hspace": 0, "height_ratios": heights}
    rows = iter(figure.subplots(len(heights), count, squeeze=False, gridspec_kw=layout))
    dpi = min(max(width for width, _ in sizes) / cell, _MOST_DPI)
    for strip in strips:
        grid = np.array([next(rows) for _ in strip.sequence.streams])
        _draw_strip(grid, strip, list(styles.values()), corrupt, zoom, round(cell * dpi))
        if margin:
            place = {"x": -0.02, "y": 1 - len(grid) / 2, "transform": grid[0, 0].transAxes}
            grid[0, 0].text(s=strip.sequence.name, size=7, rotation=90, ha="right", va="center", **place)
    handles = [Rectangle((0, 0), 1, 1, fill=False, **style) for style in styles.values()]
    spacing = {"borderpad": 0, "borderaxespad": 0.2, "columnspacing": 1, "handletextpad": 0.3, "labelspacing": 0.3}
    figure.legend(handles, list(styles), loc="lower center", ncols=columns, fontsize=8, frameon=False, **spacing)
    write_figure(figure, stem, dpi)


def _styles(trackers: list[str], highlighted: str | None) -> dict[str, Style]:
    """The boxes' styles, by their names in the legend. A space keeps a name with a leading underscore in it."""
    styles = {" Ground truth": _LABEL_STYLE}
    for place, name in enumerate(trackers):
        is_own = name == highlighted
        layer = 2.5 if is_own else 2 - place / len(trackers)
        styles[f" {name}"] = line_style(place) | {"linewidth": 1.5 if is_own else 0.9, "zorder": layer}
    return styles


def _draw_strip(grid: Any, strip: Strip, styles: list[Style], corrupt: Corruption, zoom: float, pixels: int) -> None:
    """Fills a grid of streams × frames, each at most `pixels` wide."""
    sequence, labels, numbers = strip.sequence, strip.sequence.labels, strip.frames()
    for axes in grid[:, len(numbers) :].flat:
        axes.set_axis_off()
    for column, number in zip(grid.T, numbers, strict=False):
        frame = sequence.frame(number - 1, corrupt=corrupt)
        window = _window(sequence, number - 1, np.array(frame.shape[1::-1]), zoom)
        tracked = [boxes[number - 1 : number] for boxes in strip.trackers.values()]
        for axes, kind in zip(column, sequence.streams, strict=True):
            image, file = (frame[..., :3], 0) if kind == "visible" else (frame[..., 3:], -1)
            _draw_image(axes, image, window, pixels)
            _draw_boxes(axes, [labels.boxes[file, labels.frames == number - 1], *tracked], styles)
        look = {"color": "yellow", "size": 8, "path_effects": [withStroke(linewidth=1.5, foreground="black")]}
        column[0].text(0.03, 0.96, f"#{number}", transform=column[0].transAxes, va="top", **look)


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
            _draw_image(axes, frames[number - 1][..., :3], (0, 0, width, height), width)
            _draw_boxes(axes, shown, [_LABEL_STYLE, line_style(place) | {"linewidth": 0.9}])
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


def _window(sequence: Sequence, index: int, size: np.ndarray, zoom: float) -> tuple[int, ...]:
    """The left, top, right and bottom of the part of a frame that is shown: around the nearest label, and inside."""
    box = sequence.labels.nearest_box(index)
    shown = np.maximum(size // zoom, 1)
    corner = (box[:2] + (box[2:] - shown) / 2).clip(0, size - shown).round()
    return tuple(map(int, (*corner, *(corner + shown))))


def _draw_image(axes: Any, image: np.ndarray, window: tuple[int, ...], pixels: int) -> None:
    left, top, right, bottom = window
    shown = image[top:bottom, left:right]
    if right - left > pixels:
        height = max(round(len(shown) * pixels / (right - left)), 1)
        shown = cv2.resize(np.ascontiguousarray(shown), (pixels, height), interpolation=cv2.INTER_AREA)
    axes.imshow(shown, interpolation="none", aspect="auto", extent=(left, right, bottom, top))
    axes.set(autoscale_on=False, xticks=[], yticks=[])
    axes.spines[:].set(color="white", linewidth=0.8)


def _draw_boxes(axes: Any, boxes: list[np.ndarray], styles: list[Style]) -> None:
    """`boxes` has one row or none for each style."""
    for rows, style in zip(boxes, styles, strict=True):
        for x, y, w, h in rows[has_target(rows)]:
            axes.add_patch(Rectangle((x, y), w, h, fill=False, **style))
