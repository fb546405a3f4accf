"""`pura review`"""

import argparse
import contextlib
import importlib.util
import logging
import webbrowser
from pathlib import Path
from typing import Any

from pura.cli import flags, footage_flags
from pura.cli.common import at_least, say_each_message_once
from pura.errors import PuraError, needs_extra
from pura.files import one_writer, read_record
from pura.footage.outputs import RECORD, refuse_to_replace
from pura.footage.tracking import FORMAT, Cameras
from pura.review.session import STATE, Session
from pura.review.tracks import stored_state

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "results", type=Path, nargs="?", metavar="RESULTS_DIR", help="of pura track, or of an earlier review"
    )
    footage_flags.add_footage(parser)
    parser.add_argument("--results_dir", type=Path, help="where a review of new footage goes (default: output/review)")
    parser.add_argument("--overwrite", action="store_true", help="let that replace earlier results")
    parser.add_argument("--port", type=at_least(0), default=0, help="on 127.0.0.1 (default: any free one)")
    parser.add_argument("--no_browser", action="store_true", help="only print the address")
    flags.add_config(parser)
    flags.add_any_tracker(parser)


def run(arguments: argparse.Namespace) -> None:
    if importlib.util.find_spec("flask") is None:
        raise needs_extra("pura review", "review")
    from pura.review.server import open_server

    say_each_message_once()  # every seek opens the footage anew
    if arguments.port > 65535:
        raise PuraError(f"--port {arguments.port} is over the limit of 65535")
    if arguments.results:
        flags.refuse(arguments, ("results_dir", "overwrite"), "RESULTS_DIR, which is reviewed where it is")
    folder = arguments.results or arguments.results_dir or Path("output/review")
    cameras, record = _footage(arguments, folder)
    if not cameras.footage.can_rewind:
        raise PuraError("a review goes back and forth in its footage; record the stream, and give the file")
    targets = _tracker(arguments, record).build(arguments.device, 0)
    with contextlib.closing(cameras.footage.pairs()) as pairs:
        first = next(pairs)
    with one_writer(folder):
        if "footage" not in record:
            cameras.align(first, None, bool(arguments.align), folder)
            record |= cameras.as_json()
        session = Session(cameras, folder, targets, record, first)
        server, address = open_server(session, arguments.port)
        print(f"review at {address}\nCtrl-C ends it, and keeps every edit in {folder}", flush=True)
        if not arguments.no_browser:
            webbrowser.open(address)
        try:
            server.serve_forever()
        finally:
            session.stop()


def _footage(arguments: argparse.Namespace, folder: Path) -> tuple[Cameras, dict[str, Any]]:
    record = read_record(folder / RECORD, FORMAT) if (folder / RECORD).exists() else {}
    record = record or (stored_state(folder / STATE)["record"] if (folder / STATE).exists() else {})
    if arguments.visible or arguments.thermal or arguments.video:
        cameras = footage_flags.cameras_of(arguments)
        if arguments.results:  # footage that has moved, or results that hold no record of it
            if not (record or (folder / "tracks.csv").exists()):
                raise PuraError(f"{folder}: no tracks.csv; for new footage, name the folder with --results_dir")
            return cameras, {"marks": []} | {
                key: record[key] for key in ("marks", "absent", "tracker") if key in record
            }
        if record.get("footage") != cameras.footage.as_json() or arguments.overwrite:
            if not arguments.overwrite:
                refuse_to_replace(folder, [STATE])
            elif (folder / STATE).exists():
                (folder / STATE).replace(folder / "review.old.npz")
            return cameras, {}
        if arguments.homography or arguments.align or arguments.mask or arguments.polarity != "auto":
            return cameras, {key: value for key, value in record.items() if key != "footage"}
    if not record:
        raise PuraError(f"{folder}: nothing here names the footage; give --visible, --thermal or both")
    try:
        return Cameras.from_json(record), record
    except (KeyError, TypeError, AttributeError):
        raise PuraError(f"{folder / RECORD}: damaged; give --visible, --thermal or both") from None


def _tracker(arguments: argparse.Namespace, record: dict[str, Any]) -> Any:
    """The one that made the results, unless another is named."""
    earlier = record.get("tracker", {})
    if not footage_flags.tracker_record(arguments):
        if "outside" in earlier:
            log.warning("these results are another tracker's; corrections use ours unless you give --tracker again")
        for name in earlier.keys() & set(footage_flags.TRACKER_FLAGS):
            setattr(arguments, name, Path(earlier[name]) if name in ("checkpoint", "onnx") else earlier[name])
    record["tracker"] = footage_flags.tracker_record(arguments)
    return flags.tracker_spec_of(arguments)
