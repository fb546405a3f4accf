"""A decoded video frame as a player shows it: cropped, deinterlaced, tone-mapped and upright."""

import functools
import threading
from typing import Any

import numpy as np

from pura.errors import PuraError

Margins = tuple[int, int, int, int]  # left, right, top and bottom, in pixels
NO_MARGINS = 0, 0, 0, 0
_YCGCO = 8  # FFmpeg's number for this colour space
_HDR_TRANSFERS = 16, 18  # and for PQ and HLG
_DEINTERLACE = "estdif", "mode=frame"  # it needs no other frame, so a frame is the same after a seek
_FROM_YCGCO = "colorspace", "ispace=ycgco:iprimaries=bt709:itrc=bt709:all=bt709"
_TONE_MAP = "scale", "out_transfer=bt709:out_primaries=bt709:intent=perceptual"
_lock = threading.Lock()


def pixels_of(frame: Any, deep_color: bool = False, margins: Margins = NO_MARGINS) -> np.ndarray:
    """A frame as H × W × 3 RGB in uint8. Grey of more than 8 bits keeps them all, and so does colour with `deep_color`.

    Raises:
        PuraError: If FFmpeg cannot convert its colours.
    """
    import av

    layout = frame.format
    is_deep = max(component.bits for component in layout.components) > 8 and not layout.has_palette
    if is_deep and layout.name.startswith(("gray", "ya")):
        wanted = "grayf32le" if layout.name.startswith("grayf") else "gray16le"
    else:
        wanted = "rgb48le" if is_deep and deep_color else "rgb24"
    try:
        pixels = _filtered(frame, tone_maps=wanted == "rgb24").to_ndarray(format=wanted)
    except (av.FFmpegError, OSError):
        raise PuraError(f"a video's colours ({layout.name}) cannot be converted; convert it to BT.709") from None
    left, right, top, bottom = margins
    cropped = pixels[top : pixels.shape[0] - bottom, left : pixels.shape[1] - right]
    return np.ascontiguousarray(_upright(cropped, frame))


def _filtered(frame: Any, tone_maps: bool) -> Any:
    if frame.interlaced_frame:
        frame = _filtered_once(frame, (_DEINTERLACE,))
    filters = []
    if frame.colorspace == _YCGCO:
        filters.append(_FROM_YCGCO)
    if tone_maps and frame.color_trc in _HDR_TRANSFERS:
        filters += [_TONE_MAP, ("format", "rgb24")]
    if not filters:
        return frame
    with _lock:
        graph = _kept_graph(frame.width, frame.height, frame.format.name, tuple(filters))
        graph.push(frame)
        return graph.pull()


def _filtered_once(frame: Any, filters: tuple[tuple[str, str], ...]) -> Any:
    """Runs filters that hold a frame back until their input ends."""
    graph = _graph(frame.width, frame.height, frame.format.name, filters)
    graph.push(frame)
    graph.push(None)
    return graph.pull()


def _graph(width: int, height: int, layout: str, filters: tuple[tuple[str, str], ...]) -> Any:
    import av.filter

    graph = av.filter.Graph()
    source = graph.add("buffer", f"video_size={width}x{height}:pix_fmt={layout}:time_base=1/1000")
    graph.link_nodes(source, *(graph.add(*entry) for entry in filters), graph.add("buffersink")).configure()
    return graph


_kept_graph = functools.lru_cache(4)(_graph)  # tone mapping takes seconds to set up


def _upright(pixels: np.ndarray, frame: Any) -> np.ndarray:
    """The display matrix takes (x, y) to (ax + cy, bx + dy), and may mirror as well as turn."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return pixels
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    across, down = a, d
    if abs(b) > abs(a):
        pixels = pixels.swapaxes(0, 1)
        across, down = c, b
    if down < 0:
        pixels = pixels[::-1]
    return pixels[:, ::-1] if across < 0 else pixels
