"""One sequence over time, as inline SVG. A page holds hundreds of these, which matplotlib would take minutes for."""

import base64
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, tostring

import cv2
import numpy as np
from markupsafe import Markup

from pura.report.panels import panel
from pura.report.styles import LABEL_COLOR, Color

_WIDTH, _LEFT, _RIGHT, _TOP, _GAP = 760, 78, 710, 18, 12
_COLORS: tuple[Color, Color] = (110, 118, 128), (230, 25, 40)  # of the baseline, and of the method
_APART, _SMOOTHED = 0.25, 5  # in overlap, over so many labelled frames
_MOST_POINTS = 400


class Timeline(NamedTuple):
    """One tracker's results on a sequence, with a row for each labelled frame."""

    title: str
    boxes: np.ndarray
    overlaps: np.ndarray
    confidences: np.ndarray


class _Strip(NamedTuple):
    """One quantity over time. Its last line is the method's."""

    name: str
    height: int
    lines: list[np.ndarray]
    low: float = 0
    high: float = 1


def parting_row(first: Timeline, second: Timeline) -> int | None:
    """Where their overlaps first differ clearly, and for more than a moment."""
    gaps = np.abs(np.nan_to_num(first.overlaps - second.overlaps))
    lasting = np.convolve(gaps, np.ones(_SMOOTHED) / _SMOOTHED)[_SMOOTHED - 1 :]
    rows = np.flatnonzero((gaps > _APART) & (lasting > _APART))
    return int(rows[0]) if len(rows) else None


def timeline_svg(
    numbers: np.ndarray, timelines: Sequence[Timeline], signals: Mapping[str, np.ndarray], parting: int | None
) -> Markup:
    """The overlap, confidence and signals against the frame `numbers`. The baseline's timeline comes first."""
    strips = [
        _Strip("overlap", 70, [timeline.overlaps for timeline in timelines]),
        _Strip("confidence", 40, [timeline.confidences for timeline in timelines]),
    ]
    for name, values in signals.items():
        known = values[np.isfinite(values)]
        strips.append(
            _Strip(name, 28, [values], known.min(), known.max()) if len(known) else _Strip(name, 28, [values])
        )

    svg = Element("svg", width=str(_WIDTH))
    places = np.linspace(_LEFT, _RIGHT, len(numbers))
    top = _TOP
    for strip in strips:
        _draw_strip(svg, strip, places, top)
        top += strip.height + _GAP
    legend = _text(svg, _LEFT - 12, 11, "")
    for timeline, color in zip(timelines, _COLORS, strict=True):
        SubElement(legend, "tspan", fill=f"rgb{color}", dx="12").text = timeline.title
    _text(svg, _LEFT, top, f"frame {numbers[0]}")
    _text(svg, _RIGHT, top, str(numbers[-1]), anchor="end")
    if parting is not None:
        SubElement(
            svg, "path", {"stroke-dasharray": "3"}, d=f"M{places[parting]:.0f} {_TOP}V{top - _GAP}", stroke="#000"
        )
    svg.set("viewBox", f"0 0 {_WIDTH} {top + 4}")
    return Markup(tostring(svg, encoding="unicode"))


def parting_picture(image: np.ndarray, label: np.ndarray, timelines: Sequence[Timeline], row: int, number: int) -> str:
    """The frame where two timelines part, with their boxes and the label, as a JPEG in base64."""
    boxes = [(timeline.boxes[row], color) for timeline, color in zip(timelines, _COLORS, strict=True)]
    shown = panel(image, [(label, LABEL_COLOR), *boxes], f"they part at #{number}", 340)
    _, jpeg = cv2.imencode(".jpg", cv2.cvtColor(shown, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 80])
    return base64.b64encode(jpeg.tobytes()).decode()


def _draw_strip(svg: Element, strip: _Strip, places: np.ndarray, top: int) -> None:
    SubElement(
        svg, "rect", x=str(_LEFT), y=str(top), width=str(_RIGHT - _LEFT), height=str(strip.height), fill="#f4f5f7"
    )
    _text(svg, _LEFT - 6, top + strip.height / 2 + 4, strip.name, anchor="end")
    _text(svg, _RIGHT + 4, top + 9, f"{strip.high:.3g}")
    _text(svg, _RIGHT + 4, top + strip.height, f"{strip.low:.3g}")
    step = len(places) // _MOST_POINTS + 1
    for values, color in zip(strip.lines, _COLORS[-len(strip.lines) :], strict=True):
        fractions = ((values[::step] - strip.low) / (strip.high - strip.low or 1)).clip(0, 1)
        outline = _outline(places[::step], top + strip.height * (1 - fractions))
        SubElement(svg, "path", fill="none", stroke=f"rgb{color}", d=outline)


def _outline(xs: np.ndarray, ys: np.ndarray) -> str:
    """An SVG path through the points, broken where one is NaN."""
    commands = []
    is_drawing = False
    for x, y in zip(xs, ys, strict=True):
        if np.isfinite(y):
            commands.append(f"{'L' if is_drawing else 'M'}{x:.0f} {y:.0f}")
        is_drawing = np.isfinite(y)
    return "".join(commands)


def _text(svg: Element, x: float, y: float, text: str, anchor: str = "start") -> Element:
    element = SubElement(svg, "text", {"text-anchor": anchor}, x=f"{x:g}", y=f"{y:g}")
    element.text = text
    return element
