"""Times in the names of a folder's images, as recorders write them."""

import calendar
import re
import statistics
from itertools import pairwise

_DATE = r"((?:19|20)\d\d)[-_.]?(\d\d)[-_.]?(\d\d)[-_ Tt]{0,2}(\d\d)[-_:.h]?(\d\d)[-_:.m]?(\d\d)"
_DATE_AND_TIME = re.compile(rf"(?<!\d){_DATE}(?:([-_.,s]?)(\d{{1,9}}))?(?!\d)")
_EPOCH = re.compile(r"(?<![\d.])([12]\d{9})(?:([-_.,])(\d{1,9})|(\d{3}|\d{6}|\d{9}))(?!\d)")
_DECIMAL_SECONDS = re.compile(r"(?<![\d.])(\d{1,10})([.,])(\d{1,9})(?![\d.])")
_SHORTEST_STEP, _LONGEST_STEP = 2e-3, 60  # seconds between frames
_NANOSECOND_DIGITS = 9


def times_in(names: list[str]) -> list[float] | None:
    """The time in seconds that each image's name holds, or None unless all names hold a time of their own.

    It reads a date with a time of day, Unix time from seconds to nanoseconds, and seconds with a decimal point.
    """
    stems = [name.rpartition(".")[0] for name in names]
    for read in (_date_and_time, _unix_time, _decimal_seconds):
        parts = []
        for stem in stems:
            if (part := read(stem)) is None:
                break
            parts.append(part)
        else:
            times = _joined(parts) if len(parts) > 1 else []
            if _is_a_clock(times, [fraction for _, _, fraction in parts]):
                return times
    return None


def _date_and_time(stem: str) -> tuple[int, str, str] | None:
    """Whole seconds, the mark after them, and the digits of the fraction."""
    found = _DATE_AND_TIME.search(stem)
    if found is None or not 1 <= int(found[2]) <= 12:
        return None
    return calendar.timegm(tuple(map(int, found.groups()[:6]))), found[7] or "", found[8] or ""


def _unix_time(stem: str) -> tuple[int, str, str] | None:
    found = _EPOCH.search(stem)
    return (int(found[1]), found[2] or "", found[3] or found[4]) if found else None


def _decimal_seconds(stem: str) -> tuple[int, str, str] | None:
    found = _DECIMAL_SECONDS.search(stem)
    return (int(found[1]), found[2], found[3]) if found else None


def _joined(parts: list[tuple[int, str, str]]) -> list[float]:
    """A short fraction has lost its last zeros if it is a decimal, and its first ones if it is a count of its own."""
    width = max(len(fraction) for _, _, fraction in parts)
    times = []
    for seconds, mark, fraction in parts:
        is_decimal = mark in (".", ",") and width < _NANOSECOND_DIGITS
        digits = fraction if is_decimal else fraction.zfill(width)
        times.append(seconds + float(f"0.{digits}0"))
    return times


def _is_a_clock(times: list[float], fractions: list[str]) -> bool:
    """Whether these can be the times of frames. A date that a frame counter follows is none."""
    steps = [later - earlier for earlier, later in pairwise(sorted(times))]
    if not steps or min(steps) <= 0:
        return False
    counts = sorted(int(fraction or 0) for fraction in fractions)
    is_counter = all(later - earlier == 1 for earlier, later in pairwise(counts)) and len(fractions[0]) > 1
    return not is_counter and _SHORTEST_STEP <= statistics.median(steps) <= _LONGEST_STEP
