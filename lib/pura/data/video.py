"""Streams of images in and out: video files, and folders of frames."""

import contextlib
import itertools
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from pura.data.images import check_frame_size, read_image, resized, to_uint8
from pura.data.tree import image_names
from pura.errors import PuraError
from pura.files import atomic

DEFAULT_RATE = 25.0
_MAX_WRITTEN_SIDE = 3840
_GREY16 = int.from_bytes(b"Y1\0\x10", "little")


@dataclass(frozen=True)
class Stream:
    path: Path
    frames: Iterator[np.ndarray]  # RGB in uint8
    length: int | None  # what a video's header claims, which may be off
    rate: float | None


def open_stream(path: Path) -> Stream:
    if path.is_dir():
        names = image_names(path)
        if not names:
            raise PuraError(f"{path}: no images in this folder; give a folder of frames or a video file")
        return Stream(path, (read_image(path / name) for name in names), len(names), None)
    if not path.exists():
        raise PuraError(f"{path}: no such file or folder; give a video file or a folder of frames")
    capture = _capture(path)
    check_frame_size(int(capture.get(cv2.CAP_PROP_FRAME_WIDTH)), int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT)), path)
    if capture.get(cv2.CAP_PROP_CODEC_PIXEL_FORMAT) == _GREY16:
        # The usual conversion keeps the upper 8 bits, and thermal sensors use the lower ones.
        capture.set(cv2.CAP_PROP_CONVERT_RGB, 0)
    length, rate = int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), capture.get(cv2.CAP_PROP_FPS)
    frames = _decoded(capture)
    first = next(frames, None)
    if first is None:
        raise PuraError(f"{path}: cut short or not a video; copy it again, or convert it to MP4")
    return Stream(path, itertools.chain([first], frames), length if length > 0 else None, rate if rate > 0 else None)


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
    return cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)


def _silence_codecs() -> None:
    """Their own lines would bury ours."""
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    if hasattr(cv2.utils, "logging"):
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


def _decoded(capture: cv2.VideoCapture) -> Iterator[np.ndarray]:
    while (image := capture.read()[1]) is not None:
        yield cv2.cvtColor(to_uint8(image), cv2.COLOR_GRAY2RGB if image.ndim == 2 else cv2.COLOR_BGR2RGB)
