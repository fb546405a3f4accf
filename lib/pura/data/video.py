"""Video in and out, through PyAV."""

import bisect
import contextlib
import functools
import itertools
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from pura.data.images import check_frame_size, resized, to_rgb
from pura.errors import PuraError
from pura.files import atomic

VIDEO_SUFFIXES = (".mp4", ".avi", ".mkv", ".mov", ".webm", ".mpg", ".m4v")
DEFAULT_RATE = 25.0
_MAX_WRITTEN_SIDE = 3840
_TICKS = 90_000  # a second's, in what we write


def open_video(source: Any, name: object, **options: Any) -> Any:
    """A container that has a video stream. `source` is a path, an address or a file."""
    import av  # slow to import, and scoring never needs it

    try:
        # An absolute path cannot be taken for an address.
        location = str(source.absolute()) if isinstance(source, Path) else source
        container = av.open(location, metadata_errors="replace", **options)
    except av.FFmpegError as error:
        if isinstance(source, Path):
            raise unreadable(name) from None
        raise PuraError(f"{name}: cannot be opened ({error.strerror}); check that it delivers video") from None
    if not container.streams.video or not container.streams.video[0].codec_context:
        container.close()
        raise unreadable(name)
    context = container.streams.video[0].codec_context
    check_frame_size(context.width, context.height, name)
    return container


def unreadable(name: object) -> PuraError:
    return PuraError(f"{name}: cut short or not a video; copy it again, or convert it to MP4")


def decoded(container: Any) -> Iterator[Any]:
    """Its frames, with None for each that is damaged. A read that fails is the end."""
    import av

    with contextlib.suppress(av.FFmpegError):
        for packet in container.demux(video=0):
            try:
                yield from packet.decode()
            except av.InvalidDataError:
                yield None


def pixels_of(frame: Any, deep_color: bool = False) -> np.ndarray:
    """Upright RGB in uint8. Grey of more than 8 bits keeps them all, and so does colour with `deep_color`."""
    layout = frame.format
    is_deep = max(component.bits for component in layout.components) > 8 and not layout.has_palette
    if is_deep and layout.name.startswith(("gray", "ya")):
        pixels = frame.to_ndarray(format="grayf32le" if layout.name.startswith("grayf") else "gray16le")
    else:
        pixels = frame.to_ndarray(format="rgb48le" if is_deep and deep_color else "rgb24")
    return np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)))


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

    @classmethod
    def open(cls, path: Path) -> "Video":
        with open_video(path, path) as container:
            length = container.streams.video[0].frames or len(_timestamps(container))
        if not length:
            raise unreadable(path)
        return cls(path, length)

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> VideoFrame:
        return VideoFrame(self.path, int(index))

    def before(self, frame: int) -> "Video":
        return Video(self.path, min(frame, self.length))

    def images(self, load: object, start: int) -> Iterator[np.ndarray]:
        """No frame may be missing, since each has its row of labels."""
        count = 0
        with open_video(self.path, self.path) as container:
            for count, frame in enumerate(itertools.islice(filter(None, decoded(container)), self.length), 1):
                if count > start:
                    yield to_rgb(pixels_of(frame))
        if count < self.length:
            raise PuraError(f"{self.path}: only {count} of {self.length} frames can be decoded; copy it again")


class _Seeker:
    def __init__(self, path: Path) -> None:
        self.path, self.container = path, open_video(path, path)
        self.timestamps = _timestamps(self.container)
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
        if self.container.format.name.startswith(("mov", "matroska")):
            self.container.seek(self.timestamps[index], stream=self.container.streams.video[0])
            self.frames = itertools.dropwhile(
                lambda frame: bisect.bisect_left(self.timestamps, frame.pts) < index,
                filter(None, decoded(self.container)),
            )
        else:  # their timestamps or their seeking are not exact, so frames are counted
            self.container = open_video(self.path, self.path)
            self.frames = itertools.islice(decoded(self.container), index, None)


@functools.lru_cache(4)
def _seeker(path: Path, process: int) -> _Seeker:
    return _Seeker(path)


def _timestamps(container: Any) -> list[int]:
    return sorted(packet.pts or 0 for packet in container.demux(video=0) if packet.size and not packet.is_discard)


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
            stream.width, stream.height = (max(round(side * scale / 2), 1) * 2 for side in image.shape[1::-1])
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(resized(image, stream.width, stream.height)), "rgb24")
        tick = max(round(_TICKS * (count / rate if time is None else time)), tick + 1)
        frame.pts, frame.time_base = tick, Fraction(1, _TICKS)
        container.mux(stream.encode(frame))
        count += 1

    with atomic(path) as scratch, av.open(str(scratch.absolute()), "w", options={"movflags": "faststart"}) as container:
        nominal = Fraction(min(rate, 1000)).limit_denominator(1001)
        stream: Any = container.add_stream("libx264", nominal, {"preset": "ultrafast", "crf": "23"})
        stream.pix_fmt, stream.codec_context.time_base = "yuv420p", Fraction(1, _TICKS)
        try:
            yield write
        except BaseException as error:
            if not count:
                raise
            stopped = error
        container.mux(stream.encode())
    if stopped:
        raise stopped
