"""Tracks in other tools' formats, from the rows of `tracks.csv`."""

from collections.abc import Callable, Iterable, Iterator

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
    yield '<?xml version="1.0" encoding="utf-8"?>\n<annotations>\n  <version>1.1</version>\n'
    yield f"  <meta><task><name>pura</name><size>{frames}</size><mode>interpolation</mode>\n"
    yield "    <labels><label><name>target</name><attributes/></label></labels>\n"
    yield f"    <original_size><width>{size[0]}</width><height>{size[1]}</height></original_size></task></meta>\n"
    for index, target in enumerate(ids):
        yield f'  <track id="{index}" label="target" source="auto">\n'
        last = None
        for last in (row for row in rows() if int(row["id"]) == target):
            yield _cvat_box(last)
        if last and int(last["frame"]) < frames:  # CVAT would show its last box to the end
            yield _cvat_box(last | {"frame": str(int(last["frame"]) + 1), "lost": "1"})
        yield "  </track>\n"
    yield "</annotations>\n"


def _cvat_box(row: Row) -> str:
    x, y, w, h = (float(row[name]) for name in "xywh")
    state = f'frame="{int(row["frame"]) - 1}" keyframe="1" outside="{row["lost"]}" occluded="0"'
    return f'    <box {state} xtl="{x:.2f}" ytl="{y:.2f}" xbr="{x + w:.2f}" ybr="{y + h:.2f}" z_order="0"/>\n'
