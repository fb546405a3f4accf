"""`pura review`"""

import argparse
import importlib.util
import webbrowser
from pathlib import Path

from pura.cli import footage_flags, tracker_flags
from pura.cli.common import at_least, say_each_message_once
from pura.cli.tracker_flags import TrackerChoice
from pura.errors import PuraError, needs_extra, refuse_flags
from pura.files import one_writer
from pura.footage.cameras import Cameras
from pura.review.opening import Opening
from pura.review.session import Session
from pura.review.tracking import MOST_RUNS

_HIGHEST_PORT = 65535


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "results", type=Path, nargs="?", metavar="RESULTS_DIR", help="of pura track, or of an earlier review"
    )
    footage_flags.add_footage(parser)
    parser.add_argument("--results_dir", type=Path, help="where a review of new footage goes (default: output/review)")
    parser.add_argument("--overwrite", action="store_true", help="let that replace earlier results")
    parser.add_argument(
        "--port", type=at_least(0), default=0, help="on 127.0.0.1 (default: the last one, or any free one)"
    )
    parser.add_argument("--no_browser", action="store_true", help="only print the address")
    tracker_flags.add_config(parser)
    tracker_flags.add_any_tracker(parser)


def run(arguments: argparse.Namespace) -> None:
    if importlib.util.find_spec("flask") is None:
        raise needs_extra("the review page", "review")
    if arguments.port > _HIGHEST_PORT:
        raise PuraError(f"--port {arguments.port} is over the limit of {_HIGHEST_PORT}")
    if arguments.results:
        refuse_flags(
            {"results_dir": arguments.results_dir, "overwrite": arguments.overwrite},
            "RESULTS_DIR, which is reviewed where it is",
        )
    say_each_message_once()  # every seek opens the footage anew

    opening = Opening.of(arguments.results or arguments.results_dir or Path("output/review"))
    given = _given_cameras(arguments, opening)
    cameras = given or opening.stored_cameras()
    if not cameras.footage.can_rewind:
        raise PuraError("a review goes back and forth in its footage; record the stream, and give the file")
    choice = TrackerChoice.of(arguments).or_stored(opening.record.get("tracker", {}))
    opening.record["tracker"] = choice.as_json()
    targets = choice.spec().build(choice.device, 0, MOST_RUNS)
    keeps_alignment = arguments.results and "footage" in opening.record
    align = arguments.align or ("off" if keeps_alignment else None)
    with one_writer(opening.folder):
        _serve(opening.session(cameras, targets, align, given is not None), arguments)


def _serve(session: Session, arguments: argparse.Namespace) -> None:
    from pura.review.server import open_server

    server, address = open_server(session, arguments.port)
    print(f"review at {address}\nCtrl-C ends it, and keeps every edit in {session.folder}", flush=True)
    session.begin()
    if not arguments.no_browser:
        webbrowser.open(address)
    try:
        server.serve_forever()
    finally:
        session.close()


def _given_cameras(arguments: argparse.Namespace, opening: Opening) -> Cameras | None:
    """The cameras that the flags describe, or None if the folder's record serves."""
    names_footage = arguments.visible or arguments.thermal or arguments.video
    if "footage" in opening.record and (arguments.results or not names_footage):
        return footage_flags.changed_cameras(opening.stored_cameras(), arguments)
    if not names_footage:
        return None
    cameras = footage_flags.cameras_of(arguments)
    if arguments.results:  # results that hold no record of their footage
        if opening.content == "nothing":
            raise PuraError(f"{opening.folder}: no tracks.csv; for new footage, name the folder with --results_dir")
        return cameras
    is_pick = getattr(arguments, "pick", False)
    if not opening.is_of(cameras) or (arguments.overwrite and (opening.content == "results" or is_pick)):
        opening.start_empty(arguments.overwrite)
        return cameras
    sets_cameras = arguments.homography or arguments.align or arguments.mask or arguments.polarity != "auto"
    return cameras if sets_cameras else None
