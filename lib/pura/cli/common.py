"""What all commands share: errors as one line, logging, and the common flags."""

import argparse
import logging
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from tqdm import tqdm

from pura.errors import PuraError


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break when a later release adds a flag.
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}; see {self.prog} --help\n")


class _AboveProgressBar(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "" if record.levelno == logging.INFO else f"{record.levelname.lower()}: "
        tqdm.write(prefix + record.getMessage(), file=sys.stderr)


def start_logging(quiet: bool = False) -> None:
    for package in ("pura", "pura_train"):
        logger = logging.getLogger(package)
        logger.handlers, logger.propagate = [_AboveProgressBar()], False
        logger.setLevel(logging.ERROR if quiet else logging.INFO)


def run_command(command: Callable[[], int | None], quiet: bool = False) -> int:
    """Run a command and turn what users can cause into one line and an exit code."""
    start_logging(quiet)
    # A scheduler's SIGTERM gets the same orderly stop as Ctrl-C.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return command() or 0
    except PuraError as error:
        print(f"error: {error}", file=sys.stderr)
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        print(
            f"error: {where}{error.strerror or error}; check the path, its permissions and free space", file=sys.stderr
        )
    except KeyboardInterrupt:
        print("interrupted; finished work is kept", file=sys.stderr)
        return 130
    finally:
        signal.signal(signal.SIGTERM, before)
    return 1


def at_least(lowest: int) -> Callable[[str], int]:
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
