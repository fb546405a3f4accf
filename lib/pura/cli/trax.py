"""`pura trax`"""

import argparse
import sys

from pura.cli import tracker_flags
from pura.cli.tracker_flags import TrackerChoice


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", nargs="?", help=f"{tracker_flags.CONFIGS}; or your own tracker's argument")
    tracker_flags.add_any_tracker(parser)
    parser.add_argument(
        "--channels",
        type=str.lower,
        choices=["color", "rgbt", "rgbd"],
        default="color",
        help="of the sequences (default: color)",
    )
    parser.add_argument("--ini", action="store_true", help="print this command's entry for trackers.ini, and stop")


def run(arguments: argparse.Namespace) -> None:
    from pura.evaluation.trax_server import ini_entry, is_started_by_toolkit, serve

    spec = TrackerChoice.of(arguments).spec()
    if arguments.ini or not is_started_by_toolkit():
        print(ini_entry(spec.label, [word for word in arguments.typed if word != "--ini"]))
        print("put this into the workspace's trackers.ini; the toolkit then starts the command", file=sys.stderr)
    else:
        serve(lambda: spec.build(arguments.device, 0), arguments.channels)
