"""A tracker's colour and line, by its place on the command line. They are the same in plots, strips and videos."""

from typing import Any

Color = tuple[int, int, int]
COLORS: list[Color] = [
    *((230, 25, 40), (30, 120, 240), (255, 170, 0), (200, 50, 220), (0, 190, 200)),
    *((140, 85, 40), (255, 120, 170), (120, 120, 120), (150, 160, 0), (40, 40, 140)),
]
LABEL_COLOR: Color = (40, 220, 70)
_DASHES, _MARKERS = ("-", "--", "-.", ":"), "osD^"


def color_of(index: int) -> Color:
    """The RGB colour of the tracker or target at this place."""
    return COLORS[index % len(COLORS)]


def line_style(index: int) -> dict[str, Any]:
    """The matplotlib style of the line at this place."""
    return {
        "color": [part / 255 for part in color_of(index)],
        "linestyle": _DASHES[index // len(COLORS) % len(_DASHES)],
    }


def marker_of(index: int) -> str:
    """The matplotlib marker of the series at this place."""
    return _MARKERS[index // len(COLORS) % len(_MARKERS)]
