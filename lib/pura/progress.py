"""Progress bars that do not flood a log."""

import sys
from typing import Any

from tqdm import tqdm

_LOG_INTERVAL = 30  # seconds


def progress(*arguments: Any, **options: Any) -> "tqdm[Any]":
    """tqdm, which writes only now and then where the output is no terminal."""
    seldom = {"mininterval": _LOG_INTERVAL, "maxinterval": _LOG_INTERVAL, "delay": _LOG_INTERVAL}
    return tqdm(*arguments, **(options if sys.stderr.isatty() else options | seldom))
