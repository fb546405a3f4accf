"""A video of a sequence, with trackers' boxes and the label."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from pura.datasets.corruption import CLEAN, Corruption
from pura.datasets.sequence import Sequence
from pura.media.video import video_writer
from pura.progress import progress
from pura.report.panels import LINE_HEIGHT, draw_text, panel, text_width
from pura.report.styles import LABEL_COLOR, color_of

_VIDEO_WIDTH = 640


def write_video(
    sequence: Sequence, trackers: Mapping[str, np.ndarray], path: Path, corrupt: Corruption = CLEAN
) -> None:
    """Writes a sequence as a video, with each tracker's boxes drawn on it."""
    legend = _legend(trackers, _VIDEO_WIDTH)
    with video_writer(path) as write:
        for index in progress(range(len(sequence)), "drawing", unit="frame", leave=False):
            write(np.vstack([_column(sequence, trackers, index, _VIDEO_WIDTH, corrupt), legend]))


def _column(
    sequence: Sequence, trackers: Mapping[str, np.ndarray], index: int, width: int, corrupt: Corruption
) -> np.ndarray:
    frame = sequence.frame(index, corrupt=corrupt)
    labels = sequence.labels
    boxes = [(rows[index], color_of(order)) for order, rows in enumerate(trackers.values()) if index < len(rows)]
    halves: list[np.ndarray] = []
    for kind in sequence.streams:
        image, file = (frame[..., :3], 0) if kind == "visible" else (frame[..., 3:], -1)
        caption = "" if halves else f"#{index + 1}"
        truth = [(box, LABEL_COLOR) for box in labels.boxes[file, labels.frames == index]]
        halves.append(panel(image, [*reversed(boxes), *truth], caption, width))
    return np.vstack(halves)


def _legend(names: Iterable[str], width: int) -> np.ndarray:
    lines = [np.full((LINE_HEIGHT, width, 3), 255, np.uint8)]
    left = 6
    for name, color in [("Ground truth", LABEL_COLOR), *((name, color_of(order)) for order, name in enumerate(names))]:
        if left > 6 and left + text_width(name) > width:
            lines.append(np.full_like(lines[0], 255))
            left = 6
        draw_text(lines[-1], name, (left, 14), color)
        left += text_width(name) + 18
    return np.vstack(lines)
