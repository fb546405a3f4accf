"""`pura track`"""

import argparse
import re
import sys
from pathlib import Path

from pura.cli import flags, footage_flags
from pura.errors import PuraError
from pura.footage.marks import Mark, read_marks
from pura.footage.tracking import Tracking

_LARGEST_BATCH = 16


def add_arguments(parser: argparse.ArgumentParser) -> None:
    footage_flags.add_footage(parser)
    parser.add_argument("--live", action="store_true", help="skip stale frames of standard input too")
    parser.add_argument(
        "--reconnect",
        type=footage_flags.seconds,
        default=30,
        metavar="TIME",
        help="how long to wait for a live source (default: 30)",
    )
    add = parser.add_argument_group("targets").add_argument
    add("--box", nargs="+", action="append", metavar="X,Y,W,H[@TIME]", help="a target, and when; may be repeated")
    add("--boxes", type=Path, metavar="FILE", help="many, as in tracks.csv or MOT; a further box corrects its id")
    add("--pick", action="store_true", help="draw the first frame's boxes in a browser; pura review can do more")
    add = parser.add_argument_group("output").add_argument
    add("--results_dir", type=Path, default=Path("output/track"), help="default: %(default)s")
    add("--overwrite", action="store_true", help="replace earlier results")
    add("--jsonl", action="store_true", help="print a line of JSON for each target and frame")
    add("--no_overlay", action="store_true", help="write no video")
    flags.add_config(parser)
    flags.add_any_tracker(parser)


def run(arguments: argparse.Namespace) -> None:
    if arguments.pick == bool(arguments.box or arguments.boxes):
        raise PuraError("give the targets with --box or --boxes, or else draw them with --pick")
    marks, folder = read_marks(arguments.boxes) if arguments.boxes else [], arguments.results_dir
    first_id = max((mark.id for mark in marks), default=0) + 1
    marks += [_mark(target, " ".join(words)) for target, words in enumerate(arguments.box or [], first_id)]
    if arguments.onnx:
        flags.refuse(arguments, ("config", "device"), "an exported tracker; leave it out")
    cameras, lines = footage_flags.cameras_of(arguments), sys.stdout if arguments.jsonl else None
    tracking = Tracking(
        cameras, folder, bool(arguments.align), not arguments.no_overlay, lines, footage_flags.tracker_record(arguments)
    )
    spec = flags.tracker_spec_of(arguments)
    frames, events = tracking.run(
        lambda count: spec.build(arguments.device, 0, min(count, _LARGEST_BATCH)), marks, arguments.overwrite
    )
    written = f"{folder / 'boxes.txt'}, {folder / 'tracks.csv'}" + f" and {folder / 'overlay.mp4'}" * tracking.overlay
    kinds = ", ".join(f"{count} {event}" for event, count in events.items())
    noticed = f"{events.total()} event{'s' * (events.total() != 1)}" + f" ({kinds}) in {folder / 'events.csv'}" * bool(
        events
    )
    print(f"{frames} frames: {written}; {noticed}", file=sys.stderr if arguments.jsonl else sys.stdout)


def _mark(target: int, text: str) -> Mark:
    box, at, time = text.partition("@")
    try:
        x, y, w, h = map(float, re.findall(r"[^\s,;()\[\]]+", box))
        return Mark(target, [x, y, w, h], time=footage_flags.seconds(time.strip()) if at else None)
    except (ValueError, argparse.ArgumentTypeError):
        fix = "give four numbers in pixels, as X,Y,W,H or X,Y,W,H@SECONDS, and one --box a target"
        raise PuraError(f"--box {text}: {fix}") from None
