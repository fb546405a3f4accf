"""Video in and out, through PyAV."""

import bisect
import contextlib
import functools
import itertools
import os
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from pura.data.images import check_frame_size, resized, to_rgb
from pura.errors import PuraError
from pura.files import atomic

VIDEO_SUFFIXES = (".mp4", ".avi", ".mkv", ".mov", ".webm", ".mpg", ".m4v")
SEEKABLE_FORMATS = ("mov", "matroska")  # in others, the timestamps or the seeking are not exact
DEFAULT_RATE = 25.0
_MAX_WRITTEN_SIDE = 3840
_TICKS = 90_000  # a second's, in what we write


def open_video(source: Any, name: object, track: int = 0, **options: Any) -> Any:
    """A container that has a video stream. `source` is a path, an address or a file."""
    import av  # slow to import, and scoring never needs it

    try:
        # An absolute path cannot be taken for an address.
        location = str(source.absolute()) if isinstance(source, Path) else source
        if int(av.__version__.partition(".")[0]) < 19:  # which refuse tags that are not UTF-8
            options["metadata_errors"] = "replace"
        container = av.open(location, **options)
    except av.FFmpegError as error:
        if isinstance(source, Path):
            raise unreadable(name) from None
        raise PuraError(f"{name}: cannot be opened ({error.strerror}); check that it delivers video") from None
    tracks = len(container.streams.video)
    if track >= tracks or not container.streams.video[track].codec_context:
        container.close()
        raise (
            PuraError(f"{name}: the file has {tracks} video tracks; count from 1")
            if track >= tracks > 0
            else unreadable(name)
        )
    context = container.streams.video[track].codec_context
    check_frame_size(context.width, context.height, name)
    if context.name == "hevc" and isinstance(source, Path):  # or some FFmpegs drop all frames up to the next key frame
        context.flags |= av.codec.context.Flags.output_corrupt
    return container


def unreadable(name: object) -> PuraError:
    return PuraError(f"{name}: cut short or not a video; copy it again, or convert it to MP4")


def decoded(container: Any, track: int = 0) -> Iterator[Any]:
    """Its frames, with None for each that is damaged. A read that fails is the end."""
    import av

    for packet in _packets(container, track):
        try:
            yield from packet.decode()
        except av.EOFError:
            return
        except av.FFmpegError:
            yield None


def _packets(container: Any, track: int) -> Iterator[Any]:
    import av

    while True:
        try:
            yield from container.demux(video=track)
        except av.BlockingIOError:  # a camera has no frame yet
            time.sleep(0.005)
            continue
        except av.FFmpegError:
            pass
        return


def pixels_of(frame: Any, deep_color: bool = False) -> np.ndarray:
    """Upright RGB in uint8. Grey of more than 8 bits keeps them all, and so does colour with `deep_color`."""
    layout = frame.format
    is_deep = max(component.bits for component in layout.components) > 8 and not layout.has_palette
    if is_deep and layout.name.startswith(("gray", "ya")):
        pixels = frame.to_ndarray(format="grayf32le" if layout.name.startswith("grayf") else "gray16le")
    else:
        pixels = frame.to_ndarray(format="rgb48le" if is_deep and deep_color else "rgb24")
    return np.ascontiguousarray(_as_displayed(pixels, frame))


def _as_displayed(pixels: np.ndarray, frame: Any) -> np.ndarray:
    """The display matrix takes (x, y) to (ax + cy, bx + dy), and may mirror as well as turn."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return pixels
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    if abs(b) > abs(a):
        pixels, a, d = pixels.swapaxes(0, 1), c, b
    return pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]


def claimed_length(container: Any, track: int, rate: float) -> int | None:
    """By the header, which still tells the whole length of a file that is cut short."""
    stream = container.streams.video[track]
    if container.format.name.startswith("matroska"):
        tagged = re.fullmatch(r"(\d+):(\d+):([\d.]+)", stream.metadata.get("DURATION", ""))
        whole = (container.duration or 0) / 1e6 * (len(container.streams) == 1)
        seconds = (
            sum(float(part) * unit for part, unit in zip(tagged.groups(), (3600, 60, 1), strict=True))
            if tagged
            else whole
        )
        return max(round((seconds - float((stream.start_time or 0) * stream.time_base)) * rate), 0) or None
    if container.format.name.startswith("mov") and stream.frames and stream.duration:  # an edit list hides some
        return min(stream.frames, round(stream.duration * stream.time_base * rate)) or None
    return stream.frames or None


@dataclass(frozen=True)
class VideoFrame:
    path: Path
    index: int

    def read(self) -> np.ndarray:
        """The next frame of the same video is cheap; any other takes a seek."""
        frame = _seeker(self.path, os.getpid()).frame(self.index)
        if frame is None:
            raise PuraError(f"{self}: cannot be decoded; copy the video again")
        return to_rgb(pixels_of(frame))

    def __str__(self) -> str:
        return f"{self.path}, frame {self.index}"


@dataclass(frozen=True)
class Video:
    """A sequence's stream in one file."""

    path: Path
    length: int
    slots: tuple[int, ...] = ()  # in an AVI that has dropped frames: for each of its times, the frame that it shows
    repeats: bool = False  # whether it has a frame for each of those times

    @classmethod
    def open(cls, path: Path) -> "Video":
        with open_video(path, path) as container:
            stream = container.streams.video[0]
            claimed, is_avi = stream.frames, container.format.name == "avi"
            packets = [(one.dts or 0, one.is_discard) for one in container.demux(video=0) if one.size]
        shown = [time for time, is_hidden in packets if not is_hidden]
        if not shown:
            raise unreadable(path)
        if is_avi and len(shown) < claimed == shown[-1] + 1:
            return cls(path, len(shown), tuple((np.searchsorted(shown, range(claimed), "right") - 1).clip(0).tolist()))
        return cls(path, claimed if len(packets) < claimed else len(shown))  # the former, if it is cut short

    def for_labels(self, count: int) -> "Video":
        """Some tools give a dropped frame a row of labels, as a player gives it time."""
        return replace(self, length=count, repeats=True) if count == len(self.slots) else self

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> VideoFrame:
        return VideoFrame(self.path, self.slots[index] if self.repeats else int(index))

    def before(self, frame: int) -> "Video":
        return replace(self, length=min(frame, self.length))

    def images(self, load: object, start: int) -> Iterator[np.ndarray]:
        """No frame may be missing, since each has its row of labels."""
        count = 0
        with open_video(self.path, self.path) as container:
            frames: Iterator[Any] = filter(None, decoded(container))
            if self.repeats:
                frames = (
                    one for one, times in zip(frames, np.bincount(self.slots), strict=False) for _ in range(times)
                )
            for count, frame in enumerate(itertools.islice(frames, self.length), 1):
                if count > start:
                    yield to_rgb(pixels_of(frame))
        if count < self.length:
            raise PuraError(f"{self.path}: only {count} of {self.length} frames can be decoded; copy it again")


class _Seeker:
    def __init__(self, path: Path) -> None:
        self.path, self.container = path, open_video(path, path)
        self.timestamps = timestamps_of(path)
        self.frames: Iterator[Any] = iter(())
        self.next_index = -1

    def frame(self, index: int) -> Any:
        if index >= len(self.timestamps):
            return None
        if index != self.next_index:
            self._seek(index)
        self.next_index = index + 1
        return next(self.frames, None)

    def _seek(self, index: int) -> None:
        if self.container.format.name.startswith(SEEKABLE_FORMATS):
            self.container.seek(self.timestamps[index], stream=self.container.streams.video[0])
            self.frames = itertools.dropwhile(
                lambda frame: bisect.bisect_left(self.timestamps, frame.pts) < index,
                filter(None, decoded(self.container)),
            )
        else:
            self.container = open_video(self.path, self.path)
            self.frames = itertools.islice(decoded(self.container), index, None)


@functools.lru_cache(4)
def _seeker(path: Path, process: int) -> _Seeker:
    return _Seeker(path)


def timestamps_of(path: Path, track: int = 0) -> list[int]:
    """Of the frames that a player shows."""
    return _timestamps(path.absolute(), track, path.stat().st_mtime_ns)


@functools.lru_cache(4)
def _timestamps(path: Path, track: int, modified: int) -> list[int]:
    with open_video(path, path, track) as container:
        return sorted(one.pts or 0 for one in container.demux(video=track) if one.size and not one.is_discard)


@contextlib.contextmanager
def video_writer(path: Path, rate: float = DEFAULT_RATE) -> Iterator[Callable[..., None]]:
    """Yield a function that appends an RGB image, at a time in seconds if one is given.

    The video is H.264 as browsers play it, and is kept also if the block is interrupted.
    """
    import av

    count, tick, stopped = 0, -1, None

    def write(image: np.ndarray, time: float | None = None) -> None:
        nonlocal count, tick
        if not count:
            scale = min(_MAX_WRITTEN_SIDE / max(image.shape[:2]), 1)
            stream.codec_context.width, stream.codec_context.height = (
                max(round(side * scale / 2), 1) * 2 for side in image.shape[1::-1]
            )
        frame = av.VideoFrame.from_ndarray(
            np.ascontiguousarray(resized(image, stream.codec_context.width, stream.codec_context.height)), "rgb24"
        )
        tick = max(round(_TICKS * (count / rate if time is None else time)), tick + 1)
        frame.pts, frame.time_base = tick, Fraction(1, _TICKS)
        container.mux(stream.encode(frame))
        count += 1

    with atomic(path) as scratch, av.open(str(scratch.absolute()), "w", options={"movflags": "faststart"}) as container:
        nominal = Fraction(min(rate, 1000)).limit_denominator(1001)
        stream: Any = container.add_stream("libx264", nominal, {"preset": "ultrafast", "crf": "23"})
        stream.codec_context.pix_fmt, stream.codec_context.time_base = "yuv420p", Fraction(1, _TICKS)
        try:
            yield write
        except BaseException as error:
            if not count:
                raise
            stopped = error
        container.mux(stream.encode())
    if stopped:
        raise stopped
