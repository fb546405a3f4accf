"""The flags that say what the footage is, for `pura track` and `pura review`."""

import argparse
import math
import re
from dataclasses import replace
from pathlib import Path

from pura.datasets.corruption import MODALITIES
from pura.errors import PuraError, refuse_flags
from pura.footage.alignment import Alignment, read_homography
from pura.footage.cameras import Cameras
from pura.footage.pairing import Footage
from pura.footage.thermal import POLARITIES

_SOURCES = (
    "a video, VIDEO#TRACK, a folder of frames, a TIFF stack, an .npy file, a URL, camera:N, or - for standard input"
)


def add_footage(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("footage").add_argument
    add("--visible", metavar="SOURCE", help=_SOURCES)
    add("--thermal", metavar="SOURCE", help="the same; at any depth, in grey or in a palette")
    add("--video", metavar="SOURCE", help="both streams in one picture, visible first")
    add("--split", type=str.lower, choices=["side", "stacked"], help="how --video holds them")
    add("--offset", type=seconds, metavar="TIME", help="how much later thermal began (default: found, if it is clear)")
    add("--fps", type=_rate, nargs="+", default=[], help="of frames that have no times: one rate, or one a stream")
    add("--start", type=seconds, default=0, metavar="TIME", help="in seconds, or as minutes:seconds")
    add("--end", type=seconds, default=math.inf, metavar="TIME")
    add("--polarity", type=str.lower, choices=POLARITIES, default="auto", help="default: auto")
    add("--mask", action="append", default=[], metavar="[STREAM=]IMAGE", help="white where graphics are burnt in")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--align", type=str.lower, choices=["auto", "off"], help="always or never estimate the cameras' mapping")
    add("--homography", type=Path, metavar="FILE", help="3 x 3 numbers, from thermal to visible pixels")


def cameras_of(arguments: argparse.Namespace) -> Cameras:
    """The footage and its settings that the flags describe."""
    if bool(arguments.video) != bool(arguments.split):
        raise PuraError("--video and --split go together; for one stream, give --visible or --thermal")
    if arguments.video:
        refuse_flags(
            {"visible": arguments.visible, "thermal": arguments.thermal},
            "--video, which holds both streams; leave it out",
        )
    if len(arguments.fps) > 2:
        raise PuraError("--fps takes one rate, or the visible and the thermal stream's")
    footage = Footage(
        arguments.video or arguments.visible,
        arguments.thermal,
        split=arguments.split,
        offset=arguments.offset or 0,
        rates=arguments.fps,
        start=arguments.start,
        end=arguments.end,
        live=getattr(arguments, "live", False),
        patience=getattr(arguments, "reconnect", 0),
    )
    alignment = Alignment(read_homography(arguments.homography) if arguments.homography else None)
    cameras = Cameras(footage, alignment, arguments.polarity, _masks(arguments.mask, footage))
    if arguments.offset is None:
        cameras.synchronize()
    return cameras


def changed_cameras(stored: Cameras, arguments: argparse.Namespace) -> Cameras | None:
    """The cameras of a record with what the flags change, or None if they change nothing.

    Raises `PuraError` for a flag that would change which frames the results are of.
    """
    footage = stored.footage
    timing = {
        "offset": arguments.offset in (None, footage.offset),
        "fps": arguments.fps in ([], list(footage.rates)),
        "start": arguments.start in (0, footage.start),
        "end": arguments.end in (math.inf, footage.end),
        "split": arguments.split in (None, footage.split),
    }
    for flag, is_unchanged in timing.items():
        if not is_unchanged:
            raise PuraError(f"--{flag} differs from that of these results; leave it out, or track the footage again")
    paths = {"visible": arguments.video or arguments.visible, "thermal": arguments.thermal}
    for stream, path in paths.items():
        if path and not getattr(footage, stream):
            raise PuraError(f"these results have no {stream} stream; leave it out, or track the footage again")
    new_paths = {stream: path for stream, path in paths.items() if path}
    cameras = replace(stored, footage=replace(footage, **new_paths))
    if arguments.homography or arguments.align:
        cameras.alignment = Alignment(read_homography(arguments.homography) if arguments.homography else None)
    if arguments.polarity != "auto":
        cameras.polarity = arguments.polarity
    if arguments.mask:
        cameras.masks = _masks(arguments.mask, footage)
    has_changed = arguments.align or cameras.as_json() != stored.as_json()
    return cameras if has_changed else None


def _masks(typed: list[str], footage: Footage) -> tuple[Path | None, Path | None]:
    """The visible and the thermal stream's mask. One that names its stream overrides one for both."""
    for_both = None
    by_stream: dict[str, Path] = {}
    for text in typed:
        name, _, path = text.partition("=")
        stream = name.lower()
        if stream not in MODALITIES:
            for_both = Path(text)
        elif footage.has[MODALITIES.index(stream)]:
            by_stream[stream] = Path(path)
        else:
            raise PuraError(f"--mask {text}: there is no {stream} stream; leave it out")
    return by_stream.get("visible", for_both), by_stream.get("thermal", for_both)


def seconds(text: str) -> float:
    """An argument type for a time, as seconds or with minutes and hours before them."""
    if not re.fullmatch(r"[+-]?(\d+:){0,2}(\d+\.?\d*|\.\d+)", text):
        raise argparse.ArgumentTypeError(f"{text!r} is no time; write seconds as 90.5, or as 1:30.5")
    total = 0.0
    for part in text.lstrip("+-").split(":"):
        total = 60 * total + float(part)
    return -total if text.startswith("-") else total


def _rate(text: str) -> float:
    if not re.fullmatch(r"\d+\.?\d*", text) or not float(text):
        raise argparse.ArgumentTypeError(f"{text!r} is no rate; write frames a second, such as 8.7")
    return float(text)
