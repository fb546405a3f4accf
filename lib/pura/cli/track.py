"""`pura track`"""

import argparse
import re
from pathlib import Path

from pura.cli import flags
from pura.errors import PuraError
from pura.footage.pairing import Footage
from pura.footage.tracking import track_footage


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--visible", type=Path, metavar="VIDEO", help="a video or a folder of frames")
    parser.add_argument("--thermal", type=Path, metavar="VIDEO", help="the same; it may be grey or 16-bit")
    parser.add_argument(
        "--box", nargs="+", required=True, metavar="X,Y,W,H", help="the target in the first visible frame"
    )
    parser.add_argument("--homography", type=Path, metavar="FILE", help="3 x 3 numbers, from thermal to visible pixels")
    parser.add_argument("--results_dir", type=Path, default=Path("output/track"), help="default: %(default)s")
    parser.add_argument("--overwrite", action="store_true", help="replace earlier results")
    flags.add_config(parser)
    flags.add_tracker(parser)
    flags.add_onnx(parser)
    parser.add_argument("--device", help="cpu, cuda or cuda:N (default: a GPU if there is one)")


def run(arguments: argparse.Namespace) -> None:
    box, folder = _box(" ".join(arguments.box)), arguments.results_dir
    footage = Footage(arguments.visible, arguments.thermal, arguments.homography)
    if arguments.onnx:
        flags.refuse(arguments, ("config", "device"), "an exported tracker; leave it out")
    frames = track_footage(
        flags.tracker_spec_of(arguments).build(arguments.device, 0), footage, box, folder, arguments.overwrite
    )
    print(f"{frames} frames: {folder / 'boxes.txt'} and {folder / 'overlay.mp4'}")


def _box(text: str) -> list[float]:
    try:
        x, y, w, h = map(float, re.findall(r"[^\s,;()\[\]]+", text))
    except ValueError:
        raise PuraError(f"--box {text}: give four numbers in pixels, as X,Y,W,H") from None
    return [x, y, w, h]
