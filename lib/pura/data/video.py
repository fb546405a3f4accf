"""Streams of images in and out: video files, and folders of frames."""

import contextlib
import functools
import itertools
import logging
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from pura.data.images import check_frame_size, read_image, resized, to_uint8
from pura.data.tree import gaps_in, image_names
from pura.errors import PuraError
from pura.files import atomic

log = logging.getLogger(__name__)
VIDEO_SUFFIXES = (".mp4", ".avi", ".mkv", ".mov", ".webm", ".mpg", ".m4v")
DEFAULT_RATE = 25.0
_MOST_DAMAGED_IN_A_ROW = 30
_MAX_WRITTEN_SIDE = 3840
_GREY16 = int.from_bytes(b"Y1\0\x10", "little")


@dataclass(frozen=True)
class Stream:
    path: Path
    frames: Iterator[np.ndarray]  # RGB in uint8
    length: int | None  # what a video's header claims, which may be off
    rate: float | None


def open_stream(path: Path, fill_gaps: bool = False) -> Stream:
    """With `fill_gaps`, a frame whose number or time is missing is replaced by the one before it."""
    if path.is_dir():
        names = image_names(path)
        if not names:
            raise PuraError(f"{path}: no images in this folder; give a folder of frames or a video file")
        for gap in gaps_in(names) if fill_gaps else ():
            log.warning("%s: an image is missing after %s, so that one stands in for it", path, gap)
            names.insert(names.index(gap), gap)
        return Stream(path, (read_image(path / name) for name in names), len(names), None)
    if not path.exists():
        raise PuraError(f"{path}: no such file or folder; give a video file or a folder of frames")
    capture = _capture(path)
    length, rate = int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), capture.get(cv2.CAP_PROP_FPS)
    frames = _decoded(capture, path, rate if fill_gaps else 0)
    first = next(frames, None)
    if first is None:
        raise PuraError(f"{path}: cut short or not a video; copy it again, or convert it to MP4")
    return Stream(path, itertools.chain([first], frames), length if length > 0 else None, rate if rate > 0 else None)


@dataclass(frozen=True)
class VideoFrame:
    path: Path
    index: int

    def read(self) -> np.ndarray:
        """The next frame of the same video is cheap; any other takes a seek."""
        capture = _open_capture(self.path, os.getpid())
        if capture.get(cv2.CAP_PROP_POS_FRAMES) != self.index:
            capture.set(cv2.CAP_PROP_POS_FRAMES, self.index)
        image = capture.read()[1]
        if image is None:
            raise PuraError(f"{self}: cannot be decoded; copy the video again")
        return _to_rgb(image)

    def __str__(self) -> str:
        return f"{self.path}, frame {self.index}"


@dataclass(frozen=True)
class Video:
    """A sequence's stream in one file."""

    path: Path
    length: int

    @classmethod
    def open(cls, path: Path) -> "Video":
        length = open_stream(path).length
        return cls(path, length or sum(1 for _ in open_stream(path).frames))

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> VideoFrame:
        return VideoFrame(self.path, int(index))

    def before(self, frame: int) -> "Video":
        return Video(self.path, min(frame, self.length))

    def images(self, load: object, start: int) -> Iterator[np.ndarray]:
        """No frame may be missing, since each has its row of labels."""
        count = 0
        for count, image in enumerate(itertools.islice(open_stream(self.path).frames, self.length), 1):
            if count > start:
                yield image
        if count < self.length:
            raise PuraError(f"{self.path}: only {count} of {self.length} frames can be decoded; copy it again")


@contextlib.contextmanager
def video_writer(path: Path, rate: float = DEFAULT_RATE) -> Iterator[Callable[[np.ndarray], None]]:
    """Yield a function that appends an RGB image. The video is kept also if the block is interrupted."""
    writer, size, count, stopped = cv2.VideoWriter(), (0, 0), 0, None

    def write(image: np.ndarray) -> None:
        nonlocal size, count
        if not count:
            scale = min(_MAX_WRITTEN_SIDE / max(image.shape[:2]), 1)
            width, height = (max(round(side * scale / 2), 1) * 2 for side in image.shape[1::-1])
            size = width, height
            writer.open(str(scratch.absolute()), cv2.VideoWriter.fourcc(*"mp4v"), round(min(rate, 1000), 2), size)
        writer.write(cv2.cvtColor(resized(image, *size), cv2.COLOR_RGB2BGR))
        count += 1

    _silence_codecs()
    with atomic(path) as scratch:
        try:
            yield write
        except BaseException as error:
            if not count:
                raise
            stopped = error
        finally:
            writer.release()
        # OpenCV does not report a failed write.
        if _capture(scratch).get(cv2.CAP_PROP_FRAME_COUNT) < max(count, 1):
            raise stopped or PuraError(f"{path}: cannot write the video; free some space or choose another folder")
    if stopped:
        raise stopped


def _capture(path: Path) -> cv2.VideoCapture:
    _silence_codecs()
    # An absolute path cannot be taken for an address.
    capture = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)
    check_frame_size(int(capture.get(cv2.CAP_PROP_FRAME_WIDTH)), int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT)), path)
    if capture.get(cv2.CAP_PROP_CODEC_PIXEL_FORMAT) == _GREY16:
        # The usual conversion keeps the upper 8 bits, and thermal sensors use the lower ones.
        capture.set(cv2.CAP_PROP_CONVERT_RGB, 0)
    return capture


def _silence_codecs() -> None:
    """Their own lines would bury ours."""
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    if hasattr(cv2.utils, "logging"):
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


@functools.lru_cache(4)
def _open_capture(path: Path, process: int) -> cv2.VideoCapture:
    return _capture(path)


def _decoded(capture: cv2.VideoCapture, path: Path, rate: float) -> Iterator[np.ndarray]:
    count, previous, first_time, failures = 0, None, 0.0, 0
    # A damaged frame fails one read, and the end fails all.
    while failures < _MOST_DAMAGED_IN_A_ROW:
        image = capture.read()[1]
        failures = failures + 1 if image is None else 0
        if image is None:
            continue
        time = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
        first_time = time if previous is None else first_time
        while previous is not None and (time - first_time) * rate > count + 0.75:
            log.warning("%s: frame %d is missing or damaged, so the one before it stands in", path, count)
            count += 1
            yield previous
        count, previous = count + 1, _to_rgb(image)
        yield previous


def _to_rgb(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(to_uint8(image), cv2.COLOR_GRAY2RGB if image.ndim == 2 else cv2.COLOR_BGR2RGB)
