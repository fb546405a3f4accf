"""Boxes drawn on frames: a video of a sequence, and a strip of chosen frames."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from pura.data.corruption import CLEAN, Corruption
from pura.data.images import write_image
from pura.data.sequence import Sequence
from pura.data.video import video_writer
from pura.errors import PuraError
from pura.progress import progress
from pura.report.panels import COLORS, LABEL_COLOR, LINE_HEIGHT, Color, draw_text, panel, text_width

_STRIP_WIDTH, _VIDEO_WIDTH, _STRIP_FRAMES = 320, 640, 6


def write_video(
    sequence: Sequence, trackers: Mapping[str, np.ndarray], path: Path, corrupt: Corruption = CLEAN
) -> None:
    legend = _legend(trackers, _VIDEO_WIDTH)
    with video_writer(path) as write:
        for index in progress(range(len(sequence)), "drawing", unit="frame", leave=False):
            write(np.vstack([_column(sequence, trackers, index, _VIDEO_WIDTH, corrupt), legend]))


def write_strip(
    sequence: Sequence,
    trackers: Mapping[str, np.ndarray],
    path: Path,
    numbers: list[int] | None = None,
    corrupt: Corruption = CLEAN,
) -> None:
    """`numbers` count from 1. By default they are spread over the labelled frames."""
    labelled = sequence.labels.frames[sequence.labels.frames < len(sequence)]
    numbers = numbers or np.unique(labelled[np.linspace(0, len(labelled) - 1, _STRIP_FRAMES).astype(int)] + 1).tolist()
    if max(numbers) > len(sequence):
        raise PuraError(f"{sequence.name} has no frame {max(numbers)}; choose --frames from 1 to {len(sequence)}")
    strip = np.hstack([_column(sequence, trackers, number - 1, _STRIP_WIDTH, corrupt) for number in numbers])
    write_image(path, np.vstack([strip, _legend(trackers, strip.shape[1])]))


def _column(
    sequence: Sequence, trackers: Mapping[str, np.ndarray], index: int, width: int, corrupt: Corruption
) -> np.ndarray:
    frame, labels = sequence.frame(index, corrupt=corrupt), sequence.labels
    boxes = [(rows[index], _color(order)) for order, rows in enumerate(trackers.values()) if index < len(rows)]
    halves: list[np.ndarray] = []
    for kind in sequence.streams:
        image, file = (frame[..., :3], 0) if kind == "visible" else (frame[..., 3:], -1)
        caption = "" if halves else f"#{index + 1}"
        truth = [(box, LABEL_COLOR) for box in labels.boxes[file, labels.frames == index]]
        halves.append(panel(image, truth + boxes, caption, width))
    return np.vstack(halves)


def _legend(names: Iterable[str], width: int) -> np.ndarray:
    lines, left = [np.zeros((LINE_HEIGHT, width, 3), np.uint8)], 6
    for name, color in [("label", LABEL_COLOR), *((name, _color(order)) for order, name in enumerate(names))]:
        if left > 6 and left + text_width(name) > width:
            lines.append(np.zeros_like(lines[0]))
            left = 6
        draw_text(lines[-1], name, (left, 14), color)
        left += text_width(name) + 18
    return np.vstack(lines)


def _color(order: int) -> Color:
    return COLORS[order % len(COLORS)]
