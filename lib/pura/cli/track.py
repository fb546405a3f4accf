"""`pura track`"""

import argparse
import re
import sys
from collections import Counter
from pathlib import Path

from pura.cli import footage_flags, review, tracker_flags
from pura.cli.tracker_flags import TrackerChoice
from pura.errors import PuraError, refuse_flags
from pura.footage.prompts import Prompt, read_prompts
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
    add("--pick", action="store_true", help="draw the boxes on the review page")
    add("--backward", action="store_true", help="also track the frames before each target's first box")
    add = parser.add_argument_group("output").add_argument
    add("--results_dir", type=Path, default=Path("output/track"), help="default: %(default)s")
    add("--overwrite", action="store_true", help="replace earlier results")
    add("--jsonl", action="store_true", help="print a line of JSON for each target and frame")
    add("--no_overlay", action="store_true", help="write no video")
    tracker_flags.add_config(parser)
    tracker_flags.add_any_tracker(parser)


def run(arguments: argparse.Namespace) -> None:
    if arguments.pick == bool(arguments.box or arguments.boxes):
        raise PuraError("give the targets with --box or --boxes, or else draw them with --pick")
    if arguments.onnx:
        refuse_flags({"config": arguments.config, "device": arguments.device}, "an exported tracker; leave it out")
    if arguments.pick:
        refuse_flags({"jsonl": arguments.jsonl, "no_overlay": arguments.no_overlay}, "--pick; leave it out")
        review.run(argparse.Namespace(**vars(arguments), results=None, port=0, no_browser=False))
        return

    prompts = _prompts(arguments)
    choice = TrackerChoice.of(arguments)
    tracking = Tracking(
        footage_flags.cameras_of(arguments),
        arguments.results_dir,
        align=arguments.align,
        overlay=not arguments.no_overlay,
        lines=sys.stdout if arguments.jsonl else None,
        tracker=choice.as_json(),
        backward=arguments.backward,
    )
    spec = choice.spec()
    frames, events = tracking.run(
        lambda count: spec.build(choice.device, 0, min(count, _LARGEST_BATCH)), prompts, arguments.overwrite
    )
    print(_summary(tracking, frames, events), file=sys.stderr if arguments.jsonl else sys.stdout)


def _summary(tracking: Tracking, frames: int, events: Counter[str]) -> str:
    folder = tracking.folder
    written = f"{folder / 'boxes.txt'}, {folder / 'tracks.csv'}"
    if tracking.overlay:
        written += f" and {folder / 'overlay.mp4'}"
    noticed = "1 event" if events.total() == 1 else f"{events.total()} events"
    if events:
        kinds = ", ".join(f"{count} {event}" for event, count in events.items())
        noticed += f" ({kinds}) in {folder / 'events.csv'}"
    return f"{frames} frames: {written}; {noticed}"


def _prompts(arguments: argparse.Namespace) -> list[Prompt]:
    """The prompts of `--boxes`, and a further target for each `--box`."""
    prompts = read_prompts(arguments.boxes) if arguments.boxes else []
    first_id = max((prompt.id for prompt in prompts), default=0) + 1
    return prompts + [_prompt(target, " ".join(words)) for target, words in enumerate(arguments.box or [], first_id)]


def _prompt(target: int, text: str) -> Prompt:
    box, at, time = text.partition("@")
    try:
        x, y, w, h = map(float, re.findall(r"[^\s,;()\[\]]+", box))
        return Prompt(target, [x, y, w, h], time=footage_flags.seconds(time.strip()) if at else None)
    except (ValueError, argparse.ArgumentTypeError):
        fix = "give four numbers in pixels, as X,Y,W,H or X,Y,W,H@SECONDS, and one --box a target"
        raise PuraError(f"--box {text}: {fix}") from None
