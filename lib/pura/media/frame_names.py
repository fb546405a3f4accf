"""What the names of a folder's images say: their order, their numbers and their times."""

import calendar
import re
import statistics
from collections import Counter
from itertools import pairwise

_DATE = r"((?:19|20)\d\d)[-_.]?(\d\d)[-_.]?(\d\d)[-_ Tt]{0,2}(\d\d)[-_:.h]?(\d\d)[-_:.m]?(\d\d)"
_DATE_AND_TIME = re.compile(rf"(?<!\d){_DATE}(?:([-_.,s]?)(\d{{1,9}}))?(?!\d)")
_EPOCH = re.compile(r"(?<![\d.])([12]\d{9})(?:([-_.,])(\d{1,9})|(\d{3}|\d{6}|\d{9}))(?!\d)")
_DECIMAL_SECONDS = re.compile(r"(?<![\d.])(\d{1,10})([.,])(\d{1,9})(?![\d.])")
_SHORTEST_STEP, _LONGEST_STEP = 2e-3, 60  # seconds between frames
_NANOSECOND_DIGITS = 9
_COUNTER_DIGITS = 3  # at least, in a counter that follows another changing number. A clock's fields have two


def in_order(names: list[str]) -> list[str]:
    """The names by their counter, or else by their times, or else by their numbers: v999 comes before v1000."""
    counter, times = _counter_and_times(names)
    if keys := counter or times:
        return [name for _, name in sorted(zip(keys, names, strict=True))]
    return sorted(names, key=lambda name: ([int(digits) for digits in re.findall(r"\d+", name)], name))


def times_in(names: list[str]) -> list[float] | None:
    """The time in seconds that each image's name holds, or None unless all names hold a time of their own.

    It reads a date with a time of day, Unix time from seconds to nanoseconds, and seconds with a decimal point.
    """
    return _counter_and_times(names)[1]


def frame_numbers(names: list[str]) -> list[int]:
    """The counter in each name, or else its last number."""
    stems = [_stem(name) for name in names]
    return _counter_in(stems) or [int(([0] + re.findall(r"\d+", stem))[-1]) for stem in stems]


def gaps_in(names: list[str]) -> list[str]:
    """For each number missing from images that are otherwise counted one by one, the name before it."""
    steps = [later - earlier for earlier, later in pairwise(frame_numbers(names))]
    if not steps or min(steps) != 1 or sum(steps) > 1.5 * len(steps):
        return []
    return [name for name, step in zip(names, steps, strict=False) for _ in range(step - 1)]


def two_kinds_in(names: list[str]) -> tuple[str, str] | None:
    """A name of each kind, if these ordered names are those of two streams, as a drone's `_V` and `_T` are."""
    kinds = [re.sub(r"[\W\d]+", "", name.lower()) for name in names]
    common = [kind for kind, count in Counter(kinds).most_common(2) if count >= max(len(names) / 3, 2)]
    if len(common) < 2:
        return None
    first, second = ([name for name, kind in zip(names, kinds, strict=True) if kind == own] for own in common)
    take_turns = sum(earlier != later for earlier, later in pairwise(kinds)) >= 0.9 * (len(kinds) - 1)
    share_numbers = 2 * len(set(frame_numbers(first)) & set(frame_numbers(second))) > len(first)
    return (first[0], second[0]) if take_turns or share_numbers else None


def _stem(name: str) -> str:
    return name.rpartition(".")[0]


def _counter_and_times(names: list[str]) -> tuple[list[int] | None, list[float] | None]:
    """A counter settles the order. Beside one, a decimal is no time, and neither is a clock that goes back."""
    stems = [_stem(name) for name in names]
    clock = _clock_in(stems)
    if clock is None:
        return _counter_in(stems), None
    pattern, times = clock
    counter = _counter_in([pattern.sub(" ", stem, count=1) for stem in stems])
    if counter is None:
        return None, times
    in_counted_order = [time for _, time in sorted(zip(counter, times, strict=True))]
    is_time = pattern is not _DECIMAL_SECONDS and in_counted_order == sorted(times)
    return counter, times if is_time else None


def _counter_in(stems: list[str]) -> list[int] | None:
    """The first number that differs in all names and goes in even steps. A later one must count one by one."""
    is_first_to_change = True
    for column in zip(*(re.findall(r"\d+", stem) for stem in stems), strict=False):
        numbers = list(map(int, column))
        steps = [later - earlier for earlier, later in pairwise(sorted(numbers))]
        if not any(steps):
            continue
        is_even = min(steps) > 0 and steps.count(min(steps)) >= 2 * len(steps) / 3
        counts_one_by_one = min(steps) == 1 and sum(steps) <= 1.5 * len(steps)
        if is_even and (is_first_to_change or (counts_one_by_one and min(map(len, column)) >= _COUNTER_DIGITS)):
            return numbers
        is_first_to_change = False
    return None


def _clock_in(stems: list[str]) -> tuple[re.Pattern[str], list[float]] | None:
    """The pattern of a time that all names hold, and the times in seconds."""
    readers = {_DATE_AND_TIME: _date_and_time, _EPOCH: _unix_time, _DECIMAL_SECONDS: _decimal_seconds}
    for pattern, read in readers.items():
        parts = []
        for stem in stems:
            if (part := read(stem)) is None:
                break
            parts.append(part)
        else:
            times = _joined(parts) if len(parts) > 1 else []
            if _is_a_clock(times, [fraction for _, _, fraction in parts]):
                return pattern, times
    return None


def _date_and_time(stem: str) -> tuple[int, str, str] | None:
    """Whole seconds, the mark after them, and the digits of the fraction."""
    found = _DATE_AND_TIME.search(stem)
    if found is None or not 1 <= int(found[2]) <= 12:
        return None
    seconds = calendar.timegm(tuple(map(int, found.groups()[:6])))
    return seconds, found[7] or "", found[8] or ""


def _unix_time(stem: str) -> tuple[int, str, str] | None:
    found = _EPOCH.search(stem)
    if found is None:
        return None
    return int(found[1]), found[2] or "", found[3] or found[4]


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
    rises_by_one = all(later - earlier == 1 for earlier, later in pairwise(counts))
    is_counter = rises_by_one and len(fractions[0]) > 1
    return not is_counter and _SHORTEST_STEP <= statistics.median(steps) <= _LONGEST_STEP
