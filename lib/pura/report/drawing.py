"""Boxes drawn on frames: a video of a sequence, and a strip of chosen frames."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import cv2
import numpy as np

from pura.data.corruption import CLEAN, Corruption
from pura.data.images import write_image
from pura.data.layouts import has_target
from pura.data.sequence import Sequence
from pura.data.video import video_writer
from pura.errors import PuraError
from pura.progress import progress

Color = tuple[int, int, int]
LABEL_COLOR: Color = (40, 230, 70)
COLORS: list[Color] = [(255, 60, 60), (70, 160, 255), (255, 210, 40), (240, 90, 240), (50, 230, 230), (255, 150, 60)]
_STRIP_WIDTH, _VIDEO_WIDTH, _STRIP_FRAMES, _LINE_HEIGHT = 320, 640, 6, 20


def panel(image: np.ndarray, boxes: Iterable[tuple[np.ndarray, Color]], caption: str, width: int) -> np.ndarray:
    """One modality at the given width, with boxes and a caption."""
    scale = width / image.shape[1]
    drawn: np.ndarray = cv2.resize(image, (width, max(round(image.shape[0] * scale), 1)), interpolation=cv2.INTER_AREA)
    for box, color in boxes:
        if has_target(box):
            x, y, w, h = (box * scale).clip(-1e5, 1e5)
            cv2.rectangle(drawn, (round(x), round(y)), (round(x + w), round(y + h)), color, 1 + width // 480)
    if caption:
        drawn[:_LINE_HEIGHT, : _text_width(caption) + 12] //= 3
        _write(drawn, caption, (6, 14), (255, 255, 255))
    return drawn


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
    lines, left = [np.zeros((_LINE_HEIGHT, width, 3), np.uint8)], 6
    for name, color in [("label", LABEL_COLOR), *((name, _color(order)) for order, name in enumerate(names))]:
        if left > 6 and left + _text_width(name) > width:
            lines.append(np.zeros_like(lines[0]))
            left = 6
        _write(lines[-1], name, (left, 14), color)
        left += _text_width(name) + 18
    return np.vstack(lines)


def _color(order: int) -> Color:
    return COLORS[order % len(COLORS)]


def _write(image: np.ndarray, text: str, origin: tuple[int, int], color: Color) -> None:
    cv2.putText(image, text, origin, cv2.FONT_HERSHEY_SIMPLEX, 0.5, color, 1, cv2.LINE_AA)


def _text_width(text: str) -> int:
    return cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 0.5, 1)[0][0]
