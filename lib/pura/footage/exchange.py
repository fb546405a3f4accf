"""Tracks in other tools' formats, from the rows of `tracks.csv`."""

from collections.abc import Callable, Iterable, Iterator
from xml.etree import ElementTree

Row = dict[str, str]


def mot_lines(rows: Iterable[Row]) -> Iterator[str]:
    """MOTChallenge counts frames and pixels from 1."""
    for row in rows:
        if row["lost"] == "0":
            corner = f"{float(row['x']) + 1:.2f},{float(row['y']) + 1:.2f}"
            yield f"{row['frame']},{row['id']},{corner},{row['w']},{row['h']},{row['confidence']},-1,-1,-1\n"


def cvat_lines(
    rows: Callable[[], Iterable[Row]], ids: Iterable[int], frames: int, size: tuple[int, int]
) -> Iterator[str]:
    """CVAT for video 1.1. `frames` is the footage's length, as far as it is known."""
    yield '<?xml version="1.0" encoding="utf-8"?>\n<annotations>\n'
    yield _as_text(_element("version", text=1.1))
    yield _as_text(_meta(frames, size))
    index = 0
    for target in ids:  # one at a time, since long footage has too many boxes to hold them all
        track = ElementTree.Element("track", id=str(index), label="target", source="auto")
        last = None
        for last in (row for row in rows() if int(row["id"]) == target):
            track.append(_box(last))
        if last is None:  # CVAT's importer fails on an empty track
            continue
        if int(last["frame"]) < frames:  # CVAT would show its last box to the end
            track.append(_box(last | {"frame": str(int(last["frame"]) + 1), "lost": "1"}))
        yield _as_text(track)
        index += 1
    yield "</annotations>\n"


def _meta(frames: int, size: tuple[int, int]) -> ElementTree.Element:
    width, height = size
    task = _element(
        "task",
        _element("name", text="pura"),
        _element("size", text=frames),
        _element("mode", text="interpolation"),
        _element("labels", _element("label", _element("name", text="target"), _element("attributes"))),
        _element("original_size", _element("width", text=width), _element("height", text=height)),
    )
    return _element("meta", task)


def _box(row: Row) -> ElementTree.Element:
    x, y, w, h = (float(row[name]) for name in "xywh")
    state = {"frame": str(int(row["frame"]) - 1), "keyframe": "1", "outside": row["lost"], "occluded": "0"}
    corners = {"xtl": f"{x:.2f}", "ytl": f"{y:.2f}", "xbr": f"{x + w:.2f}", "ybr": f"{y + h:.2f}"}
    return ElementTree.Element("box", state | corners, z_order="0")


def _element(tag: str, *children: ElementTree.Element, text: object = None) -> ElementTree.Element:
    element = ElementTree.Element(tag)
    element.extend(children)
    element.text = None if text is None else str(text)
    return element


def _as_text(element: ElementTree.Element) -> str:
    ElementTree.indent(element, level=1)
    return f"  {ElementTree.tostring(element, encoding='unicode')}\n"
