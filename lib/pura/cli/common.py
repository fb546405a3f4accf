"""What all commands share: errors as one line, logging, and the common flags."""

import argparse
import gc
import logging
import signal
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from tqdm import tqdm

from pura.errors import PuraError, one_line


class Parser(argparse.ArgumentParser):
    """An argument parser whose errors are one line."""

    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break when a later release adds a flag.
        super().__init__(allow_abbrev=False, **options)
        self.add_argument("--debug", action="store_true", help="show the traceback of an error")

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}; see {self.prog} --help\n")


class _AboveProgressBar(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "" if record.levelno == logging.INFO else f"{record.levelname.lower()}: "
        tqdm.write(prefix + self.format(record), file=sys.stderr)


def without_debug_level(argv: list[str]) -> list[str]:
    """OSTrack's `--debug` takes a level. Level 0 becomes no flag, and any other becomes our plain one."""
    words: list[str] = []
    for word in argv:
        words += word.split("=", 1) if word.startswith("--debug=") else [word]
        if words[-2:] == ["--debug", "0"]:
            del words[-2:]
        elif words[-2:-1] == ["--debug"] and words[-1].isdecimal():
            del words[-1]
    return words


def start_logging(quiet: bool = False, debug: bool = False) -> None:
    """Sends our log to standard error, above any progress bar."""
    level = logging.DEBUG if debug else logging.INFO
    for package in ("pura", "pura_train"):
        logger = logging.getLogger(package)
        logger.handlers = [_AboveProgressBar()]
        logger.propagate = False
        logger.setLevel(logging.ERROR if quiet else level)


def say_each_message_once() -> None:
    """Drops every later repeat of a log message."""
    said: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        is_known = record.getMessage() in said
        said.add(record.getMessage())
        return not is_known

    for handler in logging.getLogger("pura").handlers:
        handler.addFilter(is_new)


def run_command(command: Callable[[], int | None], quiet: bool = False, debug: bool = False) -> int:
    """Run a command and turn what users can cause into one line and an exit code."""
    start_logging(quiet, debug)
    gc.set_threshold(50_000)  # at the default, importing torch sets off hundreds of collections
    # A scheduler's SIGTERM and a closed terminal get the same orderly stop as Ctrl-C, except under nohup.
    stops = [signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        stops.append(signal.SIGHUP)
    before = {stop: signal.signal(stop, signal.default_int_handler) for stop in stops}
    try:
        return command() or 0
    except Exception as error:
        if debug:
            traceback.print_exc()
        print(f"error: {_explained(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("interrupted; finished work is kept", file=sys.stderr)
        return 130
    finally:
        for stop, handler in before.items():
            signal.signal(stop, handler)


def _explained(error: Exception) -> str:
    if isinstance(error, PuraError):
        return str(error)
    if isinstance(error, ModuleNotFoundError) and error.name:
        package = error.name.partition(".")[0]
        return f"this command needs {package}, which this installation lacks; in the checkout, run pip install ."
    if isinstance(error, OSError):
        where = f"{error.filename}: " if error.filename else ""
        return f"{where}{error.strerror or error}; check the path and its permissions"
    return f"{one_line(error)}; this was not foreseen, and --debug shows where it happened"


def add_and_load_plugins(parser: Parser, argv: list[str]) -> None:
    """Loads `--plugin` before the other flags are added, since what it registers is among their choices."""
    first = Parser(prog=parser.prog, add_help=False)
    for each_parser in (first, parser):
        purpose = "import these first, for the methods, benchmarks and encoders that they register"
        each_parser.add_argument(
            "--plugin", nargs="+", action="extend", default=[], metavar="FILE_OR_MODULE", help=purpose
        )
    if names := first.parse_known_args(argv)[0].plugin:
        from pura.plugins import load_plugins

        load_plugins(names)


def at_least(lowest: int) -> Callable[[str], int]:
    """An argument type for whole numbers from `lowest` on."""

    def whole_number(text: str) -> int:
        if not text.strip().isdecimal() or int(text) < lowest:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least {lowest}")
        return int(text)

    return whole_number


def add_data_dir(parser: argparse.ArgumentParser, default: str = "$PURA_DATA_DIR") -> None:
    parser.add_argument(
        "--data_dir", type=Path, help=f"the sequences' folder or the data set's root (default: {default})"
    )


def add_overrides(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=VALUE",
        help="override config values by dotted name",
    )
