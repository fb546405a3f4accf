"""Recordings as images with times: video files, standard input, folders, TIFF stacks and NumPy files."""

import bisect
import functools
import itertools
import logging
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from pura.data.images import as_array, check_frame_size, read_upright_image
from pura.data.tree import frame_numbers, gaps_in, image_names
from pura.data.video import (
    DEFAULT_RATE,
    SEEKABLE_FORMATS,
    claimed_length,
    decoded,
    open_video,
    pixels_of,
    timestamps_of,
    unreadable,
)
from pura.errors import PuraError

log = logging.getLogger(__name__)
STANDARD_INPUT = "-"


class Shot(NamedTuple):
    time: float  # in seconds; in a source that has no rate, in frames
    read: Callable[[], np.ndarray]  # so that what is skipped costs little


@dataclass(frozen=True)
class Source:
    name: str
    shots: Iterator[Shot]  # from time 0
    length: int | None = None  # what a header claims, which may be off
    rate: float | None = None
    start: float | None = None  # on a clock that another recording may share
    numbers: list[int] | None = None  # in a folder's names
    pixel_aspect: float = 1  # a pixel's width over its height, as it is displayed
    track: tuple[Path, int] | None = None  # where a file has several
    times: Callable[[], list[float]] | None = None  # of all shots, where that takes no decoding
    # In place of `shots`: those from the key frame before a time, and how many come before them.
    seek: Callable[[float], tuple[int, Iterator[Shot]]] | None = None


def open_recording(location: str, is_thermal: bool) -> Source:
    if location == STANDARD_INPUT:
        return _video(sys.stdin.buffer, "standard input", is_thermal)
    path = Path(location)
    if path.is_dir():
        return _folder(path)
    if not path.exists() and (named := re.fullmatch(r"(.+)#([1-9]\d?)", location)) and Path(named[1]).is_file():
        return _video(Path(named[1]), location, is_thermal, int(named[2]) - 1)
    if not path.exists():
        raise PuraError(f"{path}: no such file or folder; give a video file or a folder of frames")
    if path.suffix.lower() in (".tif", ".tiff"):
        return _tiff_stack(path)
    return _array(path) if path.suffix.lower() == ".npy" else _video(path, str(path), is_thermal)


def _video(location: Any, name: str, is_thermal: bool, track: int = 0) -> Source:
    container = open_video(location, name, track)
    stream, frames = container.streams.video[track], decoded(container, track)
    first = next(filter(None, frames), None)
    if first is None:
        raise unreadable(name)
    rate, began = float(stream.average_rate or stream.guessed_rate or DEFAULT_RATE), first.time or 0.0
    is_counted = container.format.name == "avi" and stream.codec_context.has_b_frames  # its timestamps are out of order

    def shots(frames: Iterator[Any], passed: int = 0) -> Iterator[Shot]:
        time, latest = -1 / rate, first
        with container:
            for count, frame in enumerate(frames, passed + 1):
                if frame is None:
                    log.warning("%s: frame %d is damaged, so the one before it stands in", name, count)
                stamped = None if frame is None or frame.pts is None or is_counted else frame.time - began
                time, latest = stamped if stamped is not None and stamped > time else time + 1 / rate, frame or latest
                yield Shot(time, functools.partial(pixels_of, latest, is_thermal))

    def times() -> list[float]:
        return [float(stamp * base) - began for stamp in timestamps_of(location, track)]

    def seek(time: float) -> tuple[int, Iterator[Shot]]:
        stamps = timestamps_of(location, track)
        container.seek(stamps[max(bisect.bisect(stamps, (time + began + 1e-3) / base) - 1, 0)], stream=stream)
        stream.codec_context.flush_buffers()
        later = decoded(container, track)
        key = next(filter(None, later), first)
        passed = bisect.bisect_left(stamps, key.pts)
        return passed, shots(itertools.chain([key], later), passed)

    base, aspect = stream.time_base, float(stream.sample_aspect_ratio or 1)
    has_index = isinstance(location, Path) and container.format.name.startswith(SEEKABLE_FORMATS)
    return Source(
        name,
        shots(itertools.chain([first], frames)),
        claimed_length(container, track, rate),
        rate,
        began if container.format.name.startswith((*SEEKABLE_FORMATS, "nut")) else None,
        pixel_aspect=1 / aspect if round(first.rotation / 90) % 2 else aspect,
        track=(location.resolve(), track) if isinstance(location, Path) and len(container.streams.video) > 1 else None,
        times=times if has_index else None,
        seek=seek if has_index else None,
    )


def _folder(path: Path) -> Source:
    names = image_names(path)
    if not names:
        raise PuraError(f"{path}: no images in this folder; give a folder of frames or a video file")
    numbers = frame_numbers(names)
    for gap in gaps_in(names):
        log.warning("%s: an image is missing after %s, so that one stands in for it", path, gap)
        names.insert(names.index(gap), gap)
        numbers = list(range(numbers[0], numbers[0] + len(names)))
    shots = (Shot(index, functools.partial(read_upright_image, path / name)) for index, name in enumerate(names))
    is_rising = all(earlier < later for earlier, later in itertools.pairwise(numbers))
    return Source(str(path), shots, len(names), numbers=numbers if is_rising else None)


def _tiff_stack(path: Path) -> Source:
    damaged = PuraError(f"{path}: cut short, or a TIFF of an unusual kind; copy it again, or save it as .npy")
    try:
        stack: Any = Image.open(path)
        length = stack.n_frames
    except (OSError, TypeError, SyntaxError):
        raise damaged from None
    check_frame_size(stack.width, stack.height, path)

    def read(index: int) -> np.ndarray:
        try:
            stack.seek(index)
            return as_array(stack)
        except OSError:
            raise damaged from None

    return _numbered(path, read, length)


def _array(path: Path) -> Source:
    try:
        frames = np.load(path, mmap_mode="r")
    except (ValueError, EOFError):
        raise PuraError(f"{path}: cut short, or not a plain NumPy array; copy or save it again") from None
    is_stack = frames.ndim == 3 and frames.shape[2] > 4 or frames.ndim == 4 and min(frames.shape[1::2]) <= 4
    if not is_stack or not frames.size or frames.dtype.kind not in "buif":
        raise PuraError(f"{path}: its shape is {frames.shape}; save frames x H x W, or frames x H x W x 3")
    height, width = as_array(frames[0]).shape[:2]
    check_frame_size(width, height, path)
    return _numbered(path, lambda index: as_array(frames[index]), len(frames))


def _numbered(path: Path, read: Callable[[int], np.ndarray], length: int) -> Source:
    return Source(str(path), (Shot(index, functools.partial(read, index)) for index in range(length)), length)
