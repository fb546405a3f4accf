"""One sequence over time, as inline SVG: a page holds hundreds of these, which matplotlib would take minutes for."""

import base64
import html
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from pura.report.panels import panel
from pura.report.styles import LABEL_COLOR, Color

_WIDTH, _LEFT, _RIGHT, _GAP = 760, 78, 50, 12
_COLORS: tuple[Color, Color] = (110, 118, 128), (230, 25, 40)
_APART, _SMOOTHED = 0.25, 5  # in overlap, over so many labelled frames
_MOST_POINTS = 400


class Course(NamedTuple):
    """A row for each labelled frame."""

    title: str
    boxes: np.ndarray
    overlaps: np.ndarray
    confidences: np.ndarray


def parting_row(first: Course, second: Course) -> int | None:
    """Where their overlaps first differ clearly, and for more than a moment."""
    gaps = np.abs(np.nan_to_num(first.overlaps - second.overlaps))
    lasting = np.convolve(gaps, np.ones(_SMOOTHED) / _SMOOTHED)[_SMOOTHED - 1 :]
    rows = np.flatnonzero((gaps > _APART) & (lasting > _APART))
    return int(rows[0]) if len(rows) else None


def course_markup(
    title: str,
    numbers: np.ndarray,
    truth: np.ndarray,
    courses: Sequence[Course],
    signals: Mapping[str, np.ndarray],
    parting: int | None,
    image: np.ndarray | None,
) -> str:
    """The baseline's course comes first. `image` is the frame at the row `parting`."""
    places, top, drawn = _LEFT + np.linspace(0, _WIDTH - _LEFT - _RIGHT, len(numbers)), 18, []
    strips = [
        ("overlap", 70, [one.overlaps for one in courses]),
        ("confidence", 40, [one.confidences for one in courses]),
    ]
    for index, (name, height, lines) in enumerate([*strips, *((name, 28, [row]) for name, row in signals.items())]):
        known = lines[0][np.isfinite(lines[0])]
        bounds = (float(known.min()), float(known.max())) if index >= len(strips) and len(known) else (0.0, 1.0)
        drawn.append(_strip(name, places, lines, bounds, top, height))
        top += height + _GAP
    legend = (
        f'<tspan fill="rgb{color}" dx="12">{html.escape(one.title)}</tspan>'
        for one, color in zip(courses, _COLORS, strict=True)
    )
    drawn.append(
        f'<text x="{_LEFT - 12}" y="11">{"".join(legend)}</text><text x="{_LEFT}" y="{top}">frame {numbers[0]}</text>'
    )
    drawn.append(f'<text x="{_WIDTH - _RIGHT}" y="{top}" text-anchor="end">{numbers[-1]}</text>')
    picture = ""
    if parting is not None and image is not None:
        drawn.append(f'<path d="M{places[parting]:.0f} 18V{top - _GAP}" stroke="#000" stroke-dasharray="3"/>')
        boxes = [
            (truth[parting], LABEL_COLOR),
            *((one.boxes[parting], color) for one, color in zip(courses, _COLORS, strict=True)),
        ]
        shown = cv2.cvtColor(panel(image, boxes, f"they part at #{numbers[parting]}", 340), cv2.COLOR_RGB2BGR)
        source = base64.b64encode(cv2.imencode(".jpg", shown, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes()).decode()
        picture = (
            f'<img alt="the frame where they part, with the label in green" src="data:image/jpeg;base64,{source}">'
        )
    plot = f'<svg width="{_WIDTH}" viewBox="0 0 {_WIDTH} {top + 4}">{"".join(drawn)}</svg>'
    return f'<h3>{html.escape(title)}</h3><div class="course">{plot}{picture}</div>'


def _strip(
    name: str, places: np.ndarray, lines: list[np.ndarray], bounds: tuple[float, float], top: int, height: int
) -> str:
    (low, high), right, step = bounds, _WIDTH - _RIGHT, len(places) // _MOST_POINTS + 1
    drawn = f'<rect x="{_LEFT}" y="{top}" width="{right - _LEFT}" height="{height}" fill="#f4f5f7"/>'
    drawn += f'<text x="{_LEFT - 6}" y="{top + height / 2 + 4}" text-anchor="end">{html.escape(name)}</text>'
    drawn += f'<text x="{right + 4}" y="{top + 9}">{high:.3g}</text>'
    drawn += f'<text x="{right + 4}" y="{top + height}">{low:.3g}</text>'
    for values, color in zip(lines, _COLORS[-len(lines) :], strict=True):
        heights = top + height * (1 - ((values[::step] - low) / (high - low or 1)).clip(0, 1))
        is_known = np.isfinite(heights)
        moves = np.where(np.r_[False, is_known[:-1]], "L", "M")[is_known]
        points = zip(moves, places[::step][is_known], heights[is_known], strict=True)
        drawn += (
            f'<path fill="none" stroke="rgb{color}" d="{"".join(f"{move}{x:.0f} {y:.0f}" for move, x, y in points)}"/>'
        )
    return drawn
