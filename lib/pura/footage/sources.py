"""Recordings as images with times: video files, standard input, folders, TIFF stacks and NumPy files."""

import bisect
import functools
import itertools
import logging
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from pura.errors import PuraError
from pura.media.frame_names import frame_numbers, gaps_in, times_in
from pura.media.images import as_array, check_frame_size, read_upright_image
from pura.media.tree import frame_names
from pura.media.video import (
    DEFAULT_RATE,
    SEEKABLE_FORMATS,
    bitstream_rate,
    claimed_length,
    decoded,
    frames_from_key,
    key_packets_of,
    margins_of,
    open_video,
    timestamps_of,
    unreadable,
)
from pura.media.video_pictures import NO_MARGINS, pixels_of

log = logging.getLogger(__name__)
STANDARD_INPUT = "-"
_BARE_FORMATS = ("h264", "hevc", "mjpeg")  # streams without a container, and so without timestamps


class TimedImage(NamedTuple):
    """An image that is not read yet, and its time."""

    time: float  # in seconds; in a source that has no rate, in frames
    read: Callable[[], np.ndarray]  # so that what is skipped costs little


@dataclass(frozen=True)
class Recording:
    """One stream of a user's footage."""

    name: str
    images: Iterator[TimedImage]  # from time 0
    length: int | None = None  # what a header claims, which may be off
    rate: float | None = None  # where it has times of its own
    stated_rate: float | None = None  # where it has none, but says how fast it was recorded
    start: float | None = None  # on a clock that another recording may share
    numbers: list[int] | None = None  # in a folder's names
    pixel_aspect: float = 1  # a pixel's width over its height, as it is displayed
    track: tuple[Path, int] | None = None  # where a file has several
    times: Callable[[], list[float]] | None = None  # of all images, in a video file
    # In place of `images`: those from the key frame before a time, and how many come before them.
    seek: Callable[[float], tuple[int, Iterator[TimedImage]]] | None = None


class _DecodedIndex(NamedTuple):
    """What one whole decoding has shown of a video that has no exact index, such as MPEG-TS or AVI."""

    times: list[float]
    key_frames: list[int]  # the number of frames before each
    key_packets: list[int]  # the number of packets before each


_decoded_indices: dict[tuple[Path, int, int], _DecodedIndex] = {}  # by the file, its track and its time of change


def open_recording(location: str, is_thermal: bool) -> Recording:
    """Opens a video, standard input, a folder, a TIFF stack or a NumPy file."""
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


def _video(location: Any, name: str, is_thermal: bool, track: int = 0) -> Recording:
    container = open_video(location, name, track)
    stream = container.streams.video[track]
    frames = decoded(container, track)
    first = next(filter(None, frames), None)
    if first is None:
        raise unreadable(name)
    is_file = isinstance(location, Path)
    is_bare = container.format.name in _BARE_FORMATS
    rate = 1.0 if is_bare else float(stream.average_rate or stream.guessed_rate or DEFAULT_RATE)
    began = first.time or 0.0
    margins = margins_of(location, track) if is_file else NO_MARGINS
    # An AVI with B-frames has its timestamps out of order.
    counts_frames = is_bare or (container.format.name == "avi" and stream.codec_context.has_b_frames)

    key_frames = []

    def timed_images(frames: Iterator[Any], passed: int = 0, time: float = -1 / rate) -> Iterator[TimedImage]:
        latest = first
        with container:
            for count, frame in enumerate(frames, passed + 1):
                if frame is None:
                    log.warning("%s: frame %d is damaged, so the one before it stands in", name, count)
                elif frame.key_frame:
                    key_frames.append(count - 1)
                stamped = None if frame is None or frame.pts is None or counts_frames else frame.time - began
                time = stamped if stamped is not None and stamped > time else time + 1 / rate
                latest = frame or latest
                yield TimedImage(time, functools.partial(pixels_of, latest, is_thermal, margins))

    def times() -> list[float]:
        return [float(stamp * time_base) - began for stamp in timestamps_of(location, track)]

    def seek(time: float) -> tuple[int, Iterator[TimedImage]]:
        stamps = timestamps_of(location, track)
        index = max(bisect.bisect(stamps, (time + began + 1e-3) / time_base) - 1, 0)
        later = frames_from_key(container, track, stamps, index)
        key = next(later, first)
        passed = bisect.bisect_left(stamps, key.pts)
        return passed, timed_images(itertools.chain([key], later), passed)

    def decoded_times() -> list[float]:
        if version not in _decoded_indices:
            found = [image.time for image in images]
            _decoded_indices[version] = _DecodedIndex(found, key_frames, key_packets_of(location, track))
        return list(_decoded_indices[version].times)

    def skip_packets(time: float) -> tuple[int, Iterator[TimedImage]]:
        index = _decoded_indices[version]
        key = bisect.bisect(index.key_frames, bisect.bisect(index.times, time + 1e-3) - 1) - 1
        if key < 1 or len(index.key_frames) != len(index.key_packets):
            return 0, images
        passed = index.key_frames[key]
        return passed, timed_images(frames_from_packet(index.key_packets[key]), passed, index.times[passed - 1])

    def frames_from_packet(place: int) -> Iterator[Any]:
        with open_video(location, name, track) as again:
            yield from itertools.dropwhile(lambda frame: not (frame and frame.key_frame), decoded(again, track, place))

    time_base = stream.time_base
    aspect = float(stream.sample_aspect_ratio or 1)
    images = timed_images(itertools.chain([first], frames))
    times_of_file, seek_in_file = None, None
    if is_file and container.format.name.startswith(SEEKABLE_FORMATS):
        times_of_file, seek_in_file = times, seek
    elif is_file and location.is_file():
        version = location.resolve(), track, location.stat().st_mtime_ns
        times_of_file = decoded_times
        seek_in_file = skip_packets if version in _decoded_indices else None
    return Recording(
        name,
        images,
        length=claimed_length(container, track, rate),
        rate=None if is_bare else rate,
        stated_rate=bitstream_rate(location) if is_bare and is_file else None,
        start=began if container.format.name.startswith((*SEEKABLE_FORMATS, "nut")) else None,
        pixel_aspect=1 / aspect if round(first.rotation / 90) % 2 else aspect,
        track=(location.resolve(), track) if is_file and len(container.streams.video) > 1 else None,
        times=times_of_file,
        seek=seek_in_file,
    )


def _folder(path: Path) -> Recording:
    def timed_images(times: Iterable[float]) -> Iterator[TimedImage]:
        for time, name in zip(times, names, strict=True):
            yield TimedImage(time, functools.partial(read_upright_image, path / name))

    names = frame_names(path)
    if not names:
        raise PuraError(f"{path}: no images in this folder; give a folder of frames or a video file")
    if clock := times_in(names):
        times = np.subtract(clock, clock[0]).round(6)
        rate = float(1 / np.median(np.diff(times)))
        return Recording(str(path), timed_images(times.tolist()), len(names), rate, start=clock[0])
    numbers = frame_numbers(names)
    for gap in gaps_in(names):
        log.warning("%s: an image is missing after %s, so that one stands in for it", path, gap)
        names.insert(names.index(gap), gap)
        numbers = list(range(numbers[0], numbers[0] + len(names)))
    is_rising = all(earlier < later for earlier, later in itertools.pairwise(numbers))
    return Recording(str(path), timed_images(range(len(names))), len(names), numbers=numbers if is_rising else None)


def _tiff_stack(path: Path) -> Recording:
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


def _array(path: Path) -> Recording:
    try:
        frames = np.load(path, mmap_mode="r")
    except (ValueError, EOFError):
        raise PuraError(f"{path}: cut short, or not a plain NumPy array; copy or save it again") from None
    is_grey = frames.ndim == 3 and frames.shape[2] > 4
    has_channels = frames.ndim == 4 and min(frames.shape[1], frames.shape[3]) <= 4
    if not (is_grey or has_channels) or not frames.size or frames.dtype.kind not in "buif":
        raise PuraError(f"{path}: its shape is {frames.shape}; save frames x H x W, or frames x H x W x 3")
    height, width = as_array(frames[0]).shape[:2]
    check_frame_size(width, height, path)
    return _numbered(path, lambda index: as_array(frames[index]), len(frames))


def _numbered(path: Path, read: Callable[[int], np.ndarray], length: int) -> Recording:
    return Recording(str(path), (TimedImage(index, functools.partial(read, index)) for index in range(length)), length)
