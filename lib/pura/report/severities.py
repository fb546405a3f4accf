"""One frame at each severity of the corruption, as PURA's paper shows it."""

import dataclasses
from pathlib import Path

from matplotlib.figure import Figure

from pura.datasets.corruption import MODALITIES, SEVERITIES, Corruption
from pura.datasets.sequence import Sequence
from pura.errors import PuraError
from pura.report.page import write_figure
from pura.tracker.crops import Region

_WIDTH, _TITLES, _LABELS = 6.9, 0.2, 0.18  # inches
_SEARCH_FACTOR, _SEARCH_SIZE = 4, 256


def write_severities(
    sequence: Sequence, number: int, stem: Path, like: Corruption, search_region: bool = False
) -> None:
    """Writes frame `number` (from 1) at each severity as a PDF and a PNG, with the draws of `like`.

    With `search_region`, it shows the crop that the paper's tracker takes around the label.
    """
    if number > len(sequence):
        raise PuraError(f"{sequence.name} has no frame {number}; choose --frames from 1 to {len(sequence)}")
    frames = {"clean": sequence.frame(number - 1)}
    for severity in SEVERITIES:
        frames[f"severity {severity}"] = sequence.frame(
            number - 1, corrupt=dataclasses.replace(like, severity=severity)
        )
    if search_region:
        box = sequence.labels.nearest_box(number - 1)
        region = Region.around(box, _SEARCH_FACTOR)
        frames = {title: region.cut(frame, _SEARCH_SIZE) for title, frame in frames.items()}
    height, width = frames["clean"].shape[:2]
    rows = len(sequence.streams)
    dpi = width * len(frames) / (_WIDTH - _LABELS)
    figure = Figure((_WIDTH, rows * height / dpi + _TITLES))
    edges = {"left": _LABELS / _WIDTH, "right": 1, "bottom": 0, "top": 1 - _TITLES / figure.get_figheight()}
    grid = figure.subplots(rows, len(frames), squeeze=False, gridspec_kw=edges | {"wspace": 0.015, "hspace": 0.02})
    for row, kind in zip(grid, sequence.streams, strict=True):
        row[0].set_ylabel(kind, fontsize=8, labelpad=2)
        for axes, frame in zip(row, frames.values(), strict=True):
            axes.imshow(frame[..., 3 * MODALITIES.index(kind) :][..., :3], interpolation="none", aspect="auto")
            axes.set(xticks=[], yticks=[])
            axes.spines[:].set(color="grey", linewidth=0.4)  # an overexposed frame is white
    for axes, title in zip(grid[0], frames, strict=True):
        axes.set_title(title, fontsize=8, pad=3)
    write_figure(figure, stem, dpi)
