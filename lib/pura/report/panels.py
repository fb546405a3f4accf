"""Boxes and text on an image."""

from collections.abc import Iterable, Sequence
from itertools import zip_longest

import cv2
import numpy as np

from pura.datasets.layouts import has_target
from pura.report.styles import Color

LINE_HEIGHT = 20


def panel(
    image: np.ndarray, boxes: Iterable[tuple[np.ndarray, Color]], caption: str, width: int, names: Sequence[str] = ()
) -> np.ndarray:
    """One modality at the given width, with boxes and a caption."""
    scale = width / image.shape[1]
    drawn: np.ndarray = cv2.resize(image, (width, max(round(image.shape[0] * scale), 1)), interpolation=cv2.INTER_AREA)
    for (box, color), name in zip_longest(boxes, names):
        if has_target(box):
            x, y, w, h = (box * scale).clip(-1e5, 1e5)
            cv2.rectangle(drawn, (round(x), round(y)), (round(x + w), round(y + h)), color, 1 + width // 480)
            if name:
                draw_text(drawn, name, (round(x), round(y) - 4), color)
    if caption:
        drawn[:LINE_HEIGHT, : text_width(caption) + 12] //= 3
        draw_text(drawn, caption, (6, 14), (255, 255, 255))
    return drawn


def draw_text(image: np.ndarray, text: str, origin: tuple[int, int], color: Color) -> None:
    """Draws text into an image."""
    cv2.putText(image, text, origin, cv2.FONT_HERSHEY_SIMPLEX, 0.5, color, 1, cv2.LINE_AA)


def text_width(text: str) -> int:
    """The width in pixels that `draw_text` needs."""
    return cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 0.5, 1)[0][0]
