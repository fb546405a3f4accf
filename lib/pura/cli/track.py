"""`pura track`"""

import argparse
import math
import re
import sys
from pathlib import Path
from typing import Any

from pura.cli import flags
from pura.errors import PuraError
from pura.footage.alignment import read_homography
from pura.footage.pairing import Footage
from pura.footage.thermal import POLARITIES
from pura.footage.tracking import Tracking

_SOURCES = "a video, a folder of frames, a TIFF stack, an .npy file, a URL, camera:N, or - for standard input"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("footage").add_argument
    add("--visible", metavar="SOURCE", help=_SOURCES)
    add("--thermal", metavar="SOURCE", help="the same; at any depth, in grey or in a palette")
    add("--video", metavar="SOURCE", help="both streams in one picture, visible first")
    add("--split", type=str.lower, choices=["side", "stacked"], help="how --video holds them")
    add("--offset", type=_seconds, default=0, metavar="TIME", help="how much later thermal began; may be negative")
    add("--fps", type=_rate, nargs="+", default=[], help="of frames that have no times: one rate, or one a stream")
    add("--start", type=_seconds, default=0, metavar="TIME", help="in seconds, or as minutes:seconds")
    add("--end", type=_seconds, default=math.inf, metavar="TIME")
    add("--live", action="store_true", help="skip stale frames of standard input too")
    add(
        "--reconnect",
        type=_seconds,
        default=30,
        metavar="TIME",
        help="how long to wait for a live source (default: 30)",
    )
    add("--polarity", type=str.lower, choices=POLARITIES, default="auto", help="default: auto")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--align", type=str.lower, choices=["auto"], help="estimate the mapping between the cameras")
    add("--homography", type=Path, metavar="FILE", help="3 x 3 numbers, from thermal to visible pixels")
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add(
        "--box",
        nargs="+",
        action="append",
        metavar="X,Y,W,H",
        help="a target in the first visible frame; may be repeated",
    )
    add("--pick", action="store_true", help="draw the boxes by mouse, in a browser")
    add = parser.add_argument_group("output").add_argument
    add("--results_dir", type=Path, default=Path("output/track"), help="default: %(default)s")
    add("--overwrite", action="store_true", help="replace earlier results")
    add("--jsonl", action="store_true", help="print a line of JSON for each target and frame")
    add("--no_overlay", action="store_true", help="write no video")
    flags.add_config(parser)
    flags.add_tracker(parser)
    flags.add_onnx(parser)
    parser.add_argument("--device", help="cpu, cuda or cuda:N (default: a GPU if there is one)")


def run(arguments: argparse.Namespace) -> None:
    boxes, folder = [_box(" ".join(words)) for words in arguments.box or []], arguments.results_dir
    if bool(arguments.video) != bool(arguments.split):
        raise PuraError("--video and --split go together; for one stream, give --visible or --thermal")
    if arguments.video:
        flags.refuse(arguments, ("visible", "thermal"), "--video, which holds both streams; leave it out")
    if arguments.onnx:
        flags.refuse(arguments, ("config", "device"), "an exported tracker; leave it out")
    if len(arguments.fps) > 2:
        raise PuraError("--fps takes one rate, or the visible and the thermal stream's")
    footage = Footage(
        arguments.video or arguments.visible,
        arguments.thermal,
        split=arguments.split,
        offset=arguments.offset,
        rates=arguments.fps,
        start=arguments.start,
        end=arguments.end,
        live=arguments.live,
        patience=arguments.reconnect,
    )
    tracking = Tracking(
        footage,
        folder,
        homography=read_homography(arguments.homography) if arguments.homography else None,
        align=bool(arguments.align),
        polarity=arguments.polarity,
        overlay=not arguments.no_overlay,
        lines=sys.stdout if arguments.jsonl else None,
    )
    spec: Any = flags.tracker_spec_of(arguments)
    frames = tracking.run(lambda: spec.build(arguments.device, 0), boxes, arguments.overwrite)
    written = f"{folder / 'boxes.txt'}, {folder / 'tracks.csv'}" + f" and {folder / 'overlay.mp4'}" * tracking.overlay
    print(f"{frames} frames: {written}", file=sys.stderr if arguments.jsonl else sys.stdout)


def _box(text: str) -> list[float]:
    try:
        x, y, w, h = map(float, re.findall(r"[^\s,;()\[\]]+", text))
    except ValueError:
        raise PuraError(f"--box {text}: give four numbers in pixels, as X,Y,W,H, and one --box a target") from None
    return [x, y, w, h]


def _seconds(text: str) -> float:
    if not re.fullmatch(r"[+-]?(\d+:){0,2}(\d+\.?\d*|\.\d+)", text):
        raise argparse.ArgumentTypeError(f"{text!r} is no time; write seconds as 90.5, or as 1:30.5")
    seconds = sum(float(part) * 60**place for place, part in enumerate(reversed(text.lstrip("+-").split(":"))))
    return -seconds if text.startswith("-") else seconds


def _rate(text: str) -> float:
    if not re.fullmatch(r"\d+\.?\d*", text) or not float(text):
        raise argparse.ArgumentTypeError(f"{text!r} is no rate; write frames a second, such as 8.7")
    return float(text)
