"""Video in and out, through PyAV."""

import contextlib
import functools
import itertools
import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from pura.errors import PuraError
from pura.files import atomic
from pura.media.images import check_frame_size, resized, to_rgb
from pura.media.video_pictures import NO_MARGINS, Margins, pixels_of

VIDEO_SUFFIXES = (".mp4", ".avi", ".mkv", ".mov", ".webm", ".mpg", ".m4v")
SEEKABLE_FORMATS = ("mov", "matroska")  # in others, the timestamps or the seeking are not exact
DEFAULT_RATE = 25.0
_FLIR_SUFFIXES = (".seq", ".csq", ".ats", ".fff")
_MAX_WRITTEN_SIDE = 3840
_UNLIKELY_RATE = 997
_BT709, _LIMITED_RANGE = 1, 1  # FFmpeg's numbers for them
_log_level_lock = threading.Lock()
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
        if track >= tracks > 0:
            raise PuraError(f"{name}: the file has {tracks} video tracks; count from 1")
        raise unreadable(name)
    context = container.streams.video[track].codec_context
    check_frame_size(context.width, context.height, name)
    if context.name == "hevc" and isinstance(source, Path):  # or some FFmpegs drop all frames up to the next key frame
        context.flags |= av.codec.context.Flags.output_corrupt
    return container


def unreadable(name: object) -> PuraError:
    """The error for a file that is no readable video."""
    if str(name).lower().endswith(_FLIR_SUFFIXES):
        return PuraError(f"{name}: FLIR's own format cannot be read; export it as 16-bit TIFF frames, or as a video")
    return PuraError(f"{name}: cut short or not a video; copy it again, or convert it to MP4")


def decoded(container: Any, track: int = 0, first_packet: int = 0) -> Iterator[Any]:
    """A track's frames, with None for each that is damaged. A read that fails is the end."""
    import av

    for packet in itertools.islice(_packets(container, track), first_packet, None):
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


def key_packets_of(path: Path, track: int = 0) -> list[int]:
    """The places of the key frames among a track's packets."""
    with open_video(path, path, track) as container:
        return [place for place, packet in enumerate(_packets(container, track)) if packet.size and packet.is_keyframe]


def margins_of(path: Path, track: int = 0) -> Margins:
    """What the container tells a player to cut off, as an MP4's clean aperture does."""
    return _margins(path.absolute(), track, path.stat().st_mtime_ns)


@functools.lru_cache(64)
def _margins(path: Path, track: int, modified: int) -> Margins:
    """PyAV shows a stream's cropping only in FFmpeg's description of the file."""
    import av

    with _log_level_lock, open_video(path, path, track) as container:
        level = av.logging.get_level()
        av.logging.set_level(av.logging.INFO)
        try:
            description = container.dumps_format()
        finally:
            av.logging.set_level(level)
        index = container.streams.video[track].index
    of_stream = re.search(rf"Stream #0:{index}\b(.*?)(?=Stream #|\Z)", description, re.DOTALL)
    found = of_stream and re.search(r"Frame cropping: (\d+)/(\d+)/(\d+)/(\d+)", of_stream[1], re.IGNORECASE)
    if not found:
        return NO_MARGINS
    left, right, top, bottom = map(int, found.groups())
    return left, right, top, bottom


def frames_from_key(container: Any, track: int, timestamps: list[int], index: int) -> Iterator[Any]:
    """Seeks, and yields what `decoded` does from a key frame at or before frame `index`.

    With open GOPs, a seek lands on a key frame that is shown after the wanted one. It then tries further back.
    """
    stream = container.streams.video[track]
    back = 0
    while True:
        container.seek(timestamps[max(index - back, 0)], stream=stream)
        stream.codec_context.flush_buffers()
        frames = decoded(container, track)
        is_at_start = back >= index
        key = next((frame for frame in frames if frame and (frame.key_frame or is_at_start)), None)
        if key is not None and (key.pts <= timestamps[index] or is_at_start):
            return itertools.chain([key], frames)
        if is_at_start:
            return iter(())
        back = max(2 * back, 4)


def bitstream_rate(path: Path) -> float | None:
    """The frame rate in a bare stream such as `.h264`, if it states one. FFmpeg otherwise assumes one."""
    with open_video(path, path, options={"framerate": str(_UNLIKELY_RATE)}) as container:
        rate = container.streams.video[0].codec_context.framerate
    return float(rate) if rate and rate != _UNLIKELY_RATE else None


def claimed_length(container: Any, track: int, rate: float) -> int | None:
    """The number of frames by the header, which still tells the whole length of a file that is cut short."""
    stream = container.streams.video[track]
    if container.format.name.startswith("matroska"):
        tagged = re.fullmatch(r"(\d+):(\d+):([\d.]+)", stream.metadata.get("DURATION", ""))
        if tagged:
            hours, minutes, seconds = map(float, tagged.groups())
            seconds += 60 * minutes + 3600 * hours
        else:
            seconds = (container.duration or 0) / 1e6 if len(container.streams) == 1 else 0
        return max(round((seconds - float((stream.start_time or 0) * stream.time_base)) * rate), 0) or None
    if container.format.name.startswith("mov") and stream.frames and stream.duration:  # an edit list hides some
        return min(stream.frames, round(stream.duration * stream.time_base * rate)) or None
    return stream.frames or None


@dataclass(frozen=True)
class VideoFrame:
    """One frame of a video file, counted from 0."""

    path: Path
    index: int

    def read(self) -> np.ndarray:
        """The next frame of the same video is cheap; any other takes a seek."""
        frame = _seeker(self.path.absolute(), os.getpid(), self.path.stat().st_mtime_ns).frame(self.index)
        if frame is None:
            raise PuraError(f"{self}: cannot be decoded; copy the video again")
        return to_rgb(pixels_of(frame, margins=margins_of(self.path)))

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
            claimed = stream.frames
            is_avi = container.format.name == "avi"
            packets = [(packet.dts or 0, packet.is_discard) for packet in container.demux(video=0) if packet.size]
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
                    frame for frame, times in zip(frames, np.bincount(self.slots), strict=False) for _ in range(times)
                )
            for count, frame in enumerate(itertools.islice(frames, self.length), 1):
                if count > start:
                    yield to_rgb(pixels_of(frame, margins=margins_of(self.path)))
        if count < self.length:
            raise PuraError(f"{self.path}: only {count} of {self.length} frames can be decoded; copy it again")


class _Seeker:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.container = open_video(path, path)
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
            frames = filter(None, frames_from_key(self.container, 0, self.timestamps, index))
            self.frames = itertools.dropwhile(lambda frame: frame.pts < self.timestamps[index], frames)
        else:
            self.container = open_video(self.path, self.path)
            self.frames = itertools.islice(decoded(self.container), index, None)


@functools.lru_cache(4)
def _seeker(path: Path, process: int, modified: int) -> _Seeker:
    return _Seeker(path)


def timestamps_of(path: Path, track: int = 0) -> list[int]:
    """The timestamps of the frames that a player shows, in order."""
    return _timestamps(path.absolute(), track, path.stat().st_mtime_ns)


@functools.lru_cache(4)
def _timestamps(path: Path, track: int, modified: int) -> list[int]:
    with open_video(path, path, track) as container:
        return sorted(
            packet.pts or 0 for packet in container.demux(video=track) if packet.size and not packet.is_discard
        )


@contextlib.contextmanager
def video_writer(path: Path, rate: float = DEFAULT_RATE) -> Iterator[Callable[..., None]]:
    """Yield a function that appends an RGB image, at a time in seconds if one is given.

    The video is H.264 as browsers play it, and is kept also if the block is interrupted.
    """
    import av

    count = 0
    tick = -1
    stopped = None

    def write(image: np.ndarray, time: float | None = None) -> None:
        nonlocal count, tick
        if not count:
            scale = min(_MAX_WRITTEN_SIDE / max(image.shape[:2]), 1)
            encoder.height, encoder.width = (2 * max(round(side * scale / 2), 1) for side in image.shape[:2])
        pixels = np.ascontiguousarray(resized(image, encoder.width, encoder.height))
        frame = av.VideoFrame.from_ndarray(pixels, "rgb24").reformat(
            format="yuv420p", dst_colorspace="ITU709", dst_color_range="MPEG"
        )
        tick = max(round(_TICKS * (count / rate if time is None else time)), tick + 1)
        frame.pts = tick
        frame.time_base = Fraction(1, _TICKS)
        container.mux(stream.encode(frame))
        count += 1

    with atomic(path) as scratch, av.open(str(scratch.absolute()), "w", options={"movflags": "faststart"}) as container:
        nominal = Fraction(min(rate, 1000)).limit_denominator(1001)
        stream: Any = container.add_stream("libx264", nominal, {"preset": "ultrafast", "crf": "23"})
        encoder = stream.codec_context
        encoder.pix_fmt = "yuv420p"
        encoder.time_base = Fraction(1, _TICKS)
        encoder.colorspace = encoder.color_primaries = encoder.color_trc = _BT709
        encoder.color_range = _LIMITED_RANGE
        try:
            yield write
        except BaseException as error:
            if not count:
                raise
            stopped = error
        container.mux(stream.encode())
    if stopped:
        raise stopped
