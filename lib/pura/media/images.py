"""Decoding images and joining two modalities into a frame."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import ExifTags, Image

from pura.errors import PuraError
from pura.files import write_bytes
from pura.media.tree import Entry

MAX_FRAME_SIDE = 8192
# Labels are in the stored pixels, whatever rotation the file's EXIF asks for.
_AS_STORED = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
ImageLoader = Callable[[Entry], np.ndarray]


def read_image(path: Entry) -> np.ndarray:
    """H × W × 3 RGB in uint8, from a colour, grey or 16-bit file."""
    return to_rgb(read_deep_image(path))


def read_deep_image(path: Entry) -> np.ndarray:
    """Reads an image as it is stored: grey or RGB, at any depth."""
    return _decode(_checked_bytes(path), path)


def read_upright_image(path: Entry) -> np.ndarray:
    """Reads an image at any depth, turned as its EXIF asks and as viewers show it."""
    return _decode(_checked_bytes(path), path, _AS_STORED & ~cv2.IMREAD_IGNORE_ORIENTATION)


def read_image_jpeg4py(path: Entry) -> np.ndarray:
    """Reads an image as RGB, with libjpeg-turbo if it is a JPEG."""
    import jpeg4py

    content = _checked_bytes(path)
    if not content.startswith(b"\xff\xd8"):
        return to_rgb(_decode(content, path))
    try:
        return jpeg4py.JPEG(np.frombuffer(content, np.uint8)).decode()
    except jpeg4py.JPEGRuntimeError:
        raise _damaged(path) from None


def image_loader(name: str) -> ImageLoader:
    """The function that reads images, by its name in the config."""
    if name == "opencv":
        return read_image
    try:
        import jpeg4py

        jpeg4py.initialize()
    except (ImportError, OSError):
        raise PuraError("the jpeg4py loader needs the jpeg4py extra and the system's libturbojpeg") from None
    return read_image_jpeg4py


def write_image(path: Path, rgb: np.ndarray) -> None:
    """Writes an RGB image atomically, in the format of the path's suffix."""
    write_bytes(path, cv2.imencode(path.suffix, cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))[1].tobytes())


def to_uint8(image: np.ndarray) -> np.ndarray:
    """Stretch raw sensor values over 0 to 255. Percentiles, so that dead pixels do not set the range."""
    if image.dtype == np.uint8:
        return image
    low, high = np.percentile(_measured(image[::2, ::2]), [0.05, 99.95])
    stretched = (image.astype(np.float32).clip(low, high) - np.float32(low)) * np.float32(255 / max(high - low, 1e-12))
    return np.nan_to_num(stretched).clip(0, 255).round().astype(np.uint8)


def _measured(values: np.ndarray) -> np.ndarray:
    """The finite values, without a code for missing data: a lowest or highest value that lies far from all others."""
    finite = values[np.isfinite(values)].astype(np.float64)
    if not finite.size:
        return np.zeros(1)
    inner = finite[(finite > finite.min()) & (finite < finite.max())]
    span = np.ptp(inner) if inner.size else 0
    if not span:
        return finite
    is_near_the_rest = (finite >= inner.min() - span) & (finite <= inner.max() + span)
    return finite[is_near_the_rest]


def as_array(image: Any) -> np.ndarray:
    """H × W or H × W × 3 at its own depth, from an array, a tensor or a PIL image, with channels first or last."""
    if isinstance(image, Image.Image) and image.mode not in ("L", "I", "F") and not image.mode.startswith("I;"):
        image = image.convert("RGB")
    pixels = np.asarray(image.detach().cpu() if hasattr(image, "detach") else image)
    if pixels.ndim == 3 and pixels.shape[2] > 4 >= len(pixels):
        pixels = pixels.transpose(1, 2, 0)
    if pixels.dtype.kind not in "buif" or not pixels.size or pixels.ndim not in (2, 3) or pixels.shape[2:] > (4,):
        found = f"{pixels.shape} {pixels.dtype}" if pixels.ndim else type(image).__name__
        raise PuraError(
            f"an image is H x W, or has 1 to 4 channels first or last, not {found}; pass one image's pixels"
        )
    if pixels.ndim == 3:
        pixels = pixels[..., :3] if pixels.shape[2] > 2 else pixels[..., 0]  # without alpha
    return np.ascontiguousarray(pixels, np.float32 if pixels.dtype == bool else pixels.dtype.newbyteorder("="))


def to_rgb(image: np.ndarray) -> np.ndarray:
    """Any image as H × W × 3 in uint8."""
    image = to_uint8(image)
    return cv2.cvtColor(image, cv2.COLOR_GRAY2RGB) if image.ndim == 2 else image


def join_modalities(visible: Any, thermal: Any) -> np.ndarray:
    """Joins a visible and a thermal image into the H × W × 6 frame that our trackers take.

    Args:
        visible: An RGB array, tensor or PIL image, with channels first or last. With None, its half is black.
        thermal: The same, in grey or colour and at any depth. It is resized to the visible image.

    Raises:
        PuraError: If both are None, or one is no image.
    """
    halves = [None if image is None else to_rgb(as_array(image)) for image in (visible, thermal)]
    present = next((half for half in halves if half is not None), None)
    if present is None:
        raise PuraError("a frame needs a visible or a thermal image")
    height, width = present.shape[:2]
    first, second = (np.zeros_like(present) if half is None else resized(half, width, height) for half in halves)
    return _interleaved(first, second)


def _interleaved(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Joins two 8-bit RGB images by channel.

    OpenCV merges up to four channels much faster than six, so they go as three channels of two bytes each.
    """
    planes = [*cv2.split(first), *cv2.split(second)]
    pairs = [cv2.merge(planes[start : start + 2]).view(np.uint16) for start in (0, 2, 4)]
    return cv2.merge(pairs).view(np.uint8)


def channels_of(image: np.ndarray, channels: slice) -> np.ndarray:
    """A contiguous copy, several times as fast as NumPy's, or the image itself if those are all that it has."""
    chosen = range(image.shape[2])[channels]
    if chosen == range(image.shape[2]):
        return image
    copy = np.empty((*image.shape[:2], len(chosen)), image.dtype)
    from_and_to = []
    for place, channel in enumerate(chosen):
        from_and_to += [channel, place]
    cv2.mixChannels([image], [copy], from_and_to)
    return copy


def resized(image: np.ndarray, width: int, height: int) -> np.ndarray:
    """The image at this size; itself if it has that size."""
    return image if image.shape[:2] == (height, width) else cv2.resize(image, (width, height))


def check_frame_size(width: int, height: int, source: object) -> None:
    """Raises `PuraError` for a frame over the size limit."""
    if max(width, height) > MAX_FRAME_SIDE:
        raise PuraError(f"{source}: {width} x {height} is over the limit of {MAX_FRAME_SIDE} a side; scale it down")


def image_size(path: Entry) -> tuple[int, int]:
    """Width and height, without decoding."""
    return _header(path.read_bytes(), path)[0]


def exif_orientation(path: Entry) -> int:
    """How viewers turn an image: 1 for not at all, up to 8. From 5 on, its width and height change places."""
    try:
        with Image.open(io.BytesIO(path.read_bytes())) as header:
            orientation = header.getexif().get(ExifTags.Base.Orientation, 1) if header.format == "JPEG" else 1
    except (OSError, SyntaxError):
        raise _damaged(path) from None
    return orientation if orientation in range(1, 9) else 1


def check_image(path: Entry) -> None:
    """Decode it. A JPEG that lacks part of its data runs into what follows, so it depends on any padding there."""
    content = _checked_bytes(path)
    _decode(content, path)
    if content.startswith(b"\xff\xd8"):
        data = content[: content.rfind(b"\xff\xd9")]
        if len({_jpeg_thumbnail(data + padding * 256 + b"\xff\xd9", path) for padding in (b"\x00", b"\x6b")}) > 1:
            raise _damaged(path)


def _jpeg_thumbnail(content: bytes, path: Entry) -> bytes:
    try:
        with Image.open(io.BytesIO(content)) as image:
            image.draft("L", (1, 1))
            return image.tobytes()
    except OSError:
        raise _damaged(path) from None


def _header(content: bytes, path: Entry) -> tuple[tuple[int, int], str | None]:
    try:
        with Image.open(io.BytesIO(content)) as header:
            check_frame_size(*header.size, path)
            return header.size, header.format
    except Image.DecompressionBombError:
        raise PuraError(f"{path}: over the limit of {MAX_FRAME_SIDE} pixels a side; scale it down") from None
    except (OSError, SyntaxError):
        raise _damaged(path) from None


def _checked_bytes(path: Entry) -> bytes:
    """Refuse from the header what is too large, and what a decoder would fill up with grey."""
    content = path.read_bytes()
    kind = _header(content, path)[1]
    # A scan that starts after the last end mark never ends.
    cut_jpeg = kind == "JPEG" and content.find(b"\xff\xda", content.rfind(b"\xff\xd9") + 1) >= 0
    if cut_jpeg or (kind == "PNG" and b"IEND" not in content):
        raise _damaged(path)
    return content


def _decode(content: bytes, path: Entry, flags: int = _AS_STORED) -> np.ndarray:
    image = cv2.imdecode(np.frombuffer(content, np.uint8), flags)
    if image is None:
        raise _damaged(path)
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2RGB, dst=image)


def _damaged(path: Entry) -> PuraError:
    return PuraError(f"{path}: the image is cut short or damaged; copy or extract it again")
