"""The figure of `pura show --maps`: a column for each frame, and a row for each map under each method."""

import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from pura.datasets.corruption import Corruption
from pura.datasets.sequence import Sequence
from pura.errors import PuraError
from pura.progress import progress
from pura.report.page import write_figure
from pura.tracker.inspector import FrameMaps, Inspector
from pura.tracker.tracker import Tracker

_DEFAULT_FRAMES = 6
_MOST_FRAMES = 12
_PANEL_INCHES = 1.0
_DPI = 220
_COLORS = "inferno"


class Panel(NamedTuple):
    """A map over a search crop."""

    title: str
    crop: np.ndarray
    values: np.ndarray | None  # from 0 to 1
    caption: str
    box: np.ndarray | None = None
    is_of_patches: bool = False  # whether a value lies at its cell's middle, and not at the upper left corner


def write_maps(
    sequence: Sequence, trackers: Mapping[str, Tracker], stem: Path, numbers: list[int] | None, corrupt: Corruption
) -> None:
    """Tracks a sequence with each tracker, and writes the maps of frames `numbers` (from 1) as a PDF and a PNG."""
    first = int(sequence.labels.frames[0]) + 2  # the frame before it gives the template
    numbers = numbers or np.linspace(first, len(sequence), _DEFAULT_FRAMES).astype(int).tolist()
    numbers = sorted(set(numbers))
    if numbers[0] < first or numbers[-1] > len(sequence) or len(numbers) > _MOST_FRAMES:
        raise PuraError(f"{sequence.name}: choose up to {_MOST_FRAMES} --frames from {first} to {len(sequence)}")
    rows: dict[str, dict[int, Panel]] = {}
    for name, tracker in trackers.items():
        for number, maps in _maps_at(numbers, sequence, tracker, corrupt).items():
            for panel in _panels(maps):
                rows.setdefault(f"{name}\n{panel.title}", {})[number] = panel

    figure = Figure((_PANEL_INCHES * len(numbers) + 0.9, _PANEL_INCHES * len(rows) + 0.25), layout="constrained")
    figure.set_layout_engine("constrained", w_pad=0.01, h_pad=0.01, wspace=0, hspace=0)
    grid = figure.subplots(len(rows), len(numbers), squeeze=False)
    for axes_row, (title, panels) in zip(grid, rows.items(), strict=True):
        axes_row[0].set_ylabel(title, fontsize=7)
        for axes, number in zip(axes_row, numbers, strict=True):
            axes.set(xticks=[], yticks=[])
            axes.spines[:].set_visible(False)
            if number in panels:  # a stream may be missing in some frames
                _draw(axes, panels[number])
    for axes, number in zip(grid[0], numbers, strict=True):
        axes.set_title(f"frame {number}", fontsize=7, pad=2)
    bar = figure.colorbar(ScalarMappable(Normalize(0, 1), _COLORS), ax=grid, aspect=8 * len(rows), pad=0.01, shrink=0.6)
    bar.ax.tick_params(labelsize=6)
    write_figure(figure, stem, _DPI)


def _maps_at(numbers: list[int], sequence: Sequence, tracker: Tracker, corrupt: Corruption) -> dict[int, FrameMaps]:
    inspector = Inspector(tracker)
    start = int(sequence.labels.frames[0])
    frames = itertools.islice(sequence.frames(start, corrupt=corrupt), numbers[-1] - start)
    inspector.initialize(next(frames), {"init_bbox": sequence.labels.boxes[0, 0]})
    found = {}
    for number, frame in enumerate(progress(frames, "tracking", numbers[-1] - start - 1, leave=False), start + 2):
        inspector.track(frame)
        if number in numbers and inspector.maps:
            found[number] = inspector.maps
    return found


def _panels(maps: FrameMaps) -> list[Panel]:
    """The score map, and then each modality's attention, gate or bare crop, with its score."""
    first_crop = next(iter(maps.crops.values()))
    panels = [Panel("score map", first_crop, maps.score, f"peak {maps.score.max():.2f}", maps.box)]
    for modality, crop in maps.crops.items():
        caption = f"score {maps.modality_scores[modality]:.2f}"
        if maps.attention:
            attention = maps.attention[modality]
            panels.append(
                Panel(f"{modality} attention", crop, attention / attention.max(), caption, is_of_patches=True)
            )
        elif len(maps.gates) > 1:
            panels.append(Panel(f"{modality} gate", crop, maps.gates[modality], caption))
        else:
            panels.append(Panel(modality, crop, None, caption))
    return panels


def _draw(axes: Axes, panel: Panel) -> None:
    side = len(panel.crop)
    axes.imshow(panel.crop, extent=(0, side, side, 0))
    if panel.values is not None:
        cell = side / len(panel.values)
        start = 0 if panel.is_of_patches else -cell / 2
        stop = start + side + cell
        values = np.pad(panel.values, (0, 1), "edge")
        axes.imshow(
            values, _COLORS, vmin=0, vmax=1, alpha=0.55, extent=(start, stop, stop, start), interpolation="bicubic"
        )
    if panel.box is not None:
        x, y, w, h = panel.box
        axes.add_patch(Rectangle((x, y), w, h, fill=False, edgecolor="cyan", linewidth=0.7))
    backing = {"facecolor": "black", "alpha": 0.6, "linewidth": 0, "pad": 1}
    axes.text(0.03, 0.04, panel.caption, color="white", fontsize=6, transform=axes.transAxes, bbox=backing)
    axes.set(xlim=(0, side), ylim=(side, 0))
