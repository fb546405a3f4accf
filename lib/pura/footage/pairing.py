"""One or two sources as pairs of images that show the same moment."""

import bisect
import contextlib
import functools
import logging
import math
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from pura.errors import PuraError
from pura.footage.live import LiveSource, is_live
from pura.footage.palettes import PaletteUndoer
from pura.footage.sources import STANDARD_INPUT, Recording, TimedImage, open_recording
from pura.media.video import DEFAULT_RATE

log = logging.getLogger(__name__)
_MOST_APART = 0.5  # seconds, or one frame's time if that is more; beyond it a frame counts as missing
_SAME_CLOCK = 60  # seconds between two files' first timestamps
_SLACK = 1.5e-3  # Matroska rounds times to milliseconds


class Pair(NamedTuple):
    """The two streams' images of one moment. Either may be missing."""

    number: int  # of the frame in the leading stream, from 1
    time: float
    visible: np.ndarray | None
    thermal: np.ndarray | None
    palette: str | None = None  # the one that has been undone in the thermal image

    @property
    def leading(self) -> np.ndarray:
        return next(image for image in (self.visible, self.thermal) if image is not None)

    @property
    def size(self) -> tuple[int, int]:
        return self.leading.shape[1], len(self.leading)


class _UnreadPair(NamedTuple):
    number: int
    time: float
    leading: TimedImage | None  # None once the leading stream has ended
    thermal: TimedImage | None


@dataclass
class Footage:
    """The visible stream leads, if there is one. With `split`, `visible` holds both."""

    visible: str | None
    thermal: str | None
    split: str | None = None
    offset: float = 0  # how much later the thermal stream began
    rates: Sequence[float] = ()  # of streams that have no timestamps
    start: float = 0
    end: float = math.inf
    live: bool = False
    patience: float = 30
    rate: float = field(init=False, default=DEFAULT_RATE)
    length: int | None = field(init=False, default=None)  # from the start to the end, as far as headers tell
    frames: int | None = field(init=False, default=None)  # in the whole recording, likewise
    has_ended: bool = field(init=False, default=False)  # whether the recording has been read to its last frame
    pixel_aspect: float = field(init=False, default=1)
    undo_palette: PaletteUndoer = field(init=False, default_factory=PaletteUndoer)

    def __post_init__(self) -> None:
        self.locations = [str(location) for location in (self.visible, self.thermal) if location is not None]
        if not self.locations:
            raise PuraError("no footage; give --visible, --thermal or both, or --video")
        if self.locations.count(STANDARD_INPUT) > 1:
            raise PuraError("standard input holds one stream; send both in one picture, with --video - and --split")
        if self.offset and len(self.locations) < 2:
            raise PuraError("--offset shifts one stream against another; give both --visible and --thermal")
        if self.start >= self.end:
            raise PuraError(
                f"--end {self.end:g} is not after --start {self.start:g}; give both from the footage's start"
            )
        kinds = {is_live(location) for location in self.locations if location != STANDARD_INPUT}
        if len(kinds) > 1:
            raise PuraError("a live stream cannot be paired with a recording; give two of one kind")
        if self.live and False in kinds:
            raise PuraError("--live has no effect on a recording; leave it out")
        self.live = self.live or True in kinds

    @property
    def has(self) -> tuple[bool, bool]:
        """Whether there is a visible and a thermal stream."""
        return self.visible is not None, self.thermal is not None or self.split is not None

    @property
    def can_rewind(self) -> bool:
        return not self.live and STANDARD_INPUT not in self.locations

    def pairs(self, every: int = 1) -> Generator[Pair, None, None]:
        count = 0
        with contextlib.closing(self._live_pairs() if self.live else self._recorded_pairs()) as unread_pairs:
            for unread in unread_pairs:
                if unread.time >= self.end - _SLACK:
                    break
                if unread.time >= self.start - _SLACK:
                    if count % every == 0:
                        yield self._read(unread)
                    count += 1
            else:
                self.has_ended = not self.live
        if not count:
            fix = "lower --start" if self.start else "check --offset, and that it delivers video"
            raise PuraError(f"the footage has no frame from {self.start:g} s on; {fix}")

    def times(self) -> list[float]:
        """The times of all frames of a recording, whatever the start and the end."""
        leader, *others = self._timed(self._opened())
        times = _times_of(leader)
        for other in others:
            last = _times_of(other)[-1] + self.offset + _lag(leader, other)
            period = 1 / (leader.rate or DEFAULT_RATE)
            while times[-1] + period < last + _SLACK:
                times.append(times[-1] + period)
        return times

    def last_number(self, times: list[float]) -> int:
        """The number of the last pair before the end, given all `times`."""
        return bisect.bisect_left(times, self.end - _SLACK)

    def has_shared_clock(self) -> bool:
        """Whether two recordings' own times or numbers say how they lie against each other."""
        leader, other = self._opened()
        by_numbers = _places_by_number(leader.numbers, other.numbers) is not None
        return by_numbers or abs(_lag(leader, other)) > _SLACK

    def glimpse(self, time: float) -> Pair:
        """Each video's key frame at or before `time`, which is quick to decode. Its number is not known."""
        leader, *others = self._timed(self._opened())
        lags = [0, *(self.offset + _lag(leader, other) for other in others)]
        images = [
            next(recording.seek(time - lag)[1])
            for recording, lag in zip((leader, *others), lags, strict=True)
            if recording.seek
        ]
        if len(images) < len(lags):
            return next(replace(self, start=time, end=math.inf).pairs())
        return self._read(_UnreadPair(0, time, images[0], self._without_palette(images[1]) if others else None))

    def as_json(self) -> dict[str, Any]:
        visible, thermal = (location and str(Path(location).absolute()) for location in (self.visible, self.thermal))
        times = {"offset": self.offset, "rates": list(self.rates), "start": self.start}
        return {
            "visible": visible,
            "thermal": thermal,
            "split": self.split,
            **times,
            "end": None if math.isinf(self.end) else self.end,
        }

    def _read(self, unread: _UnreadPair) -> Pair:
        visible, thermal = self._images(unread)
        return Pair(unread.number, unread.time, visible, thermal, self.undo_palette.name or None)

    def _opened(self) -> list[Recording]:
        named = zip((self.visible, self.thermal), (False, True), strict=True)
        opened = [open_recording(str(location), is_thermal) for location, is_thermal in named if location is not None]
        if len(opened) == 2 and opened[0].track and opened[0].track == opened[1].track:
            path = opened[0].track[0].name
            raise PuraError(f"{path}: both streams are the same track; name the two, as in {path}#1 and {path}#2")
        return opened

    def _images(self, unread: _UnreadPair) -> tuple[np.ndarray | None, np.ndarray | None]:
        """The visible and the thermal image."""
        thermal = unread.thermal.read() if unread.thermal else None
        if unread.leading is None:
            return None, thermal
        image = unread.leading.read()
        if self.split == "side":
            return image[:, : image.shape[1] // 2], self.undo_palette(image[:, image.shape[1] // 2 :])
        if self.split == "stacked":
            return image[: len(image) // 2], self.undo_palette(image[len(image) // 2 :])
        if self.visible is None:
            return None, self.undo_palette(image)
        return image, thermal

    def _live_pairs(self) -> Generator[_UnreadPair, None, None]:
        with contextlib.ExitStack() as stack:
            leader, *others = (
                stack.enter_context(contextlib.closing(LiveSource(location, location == self.thermal, self.patience)))
                for location in self.locations
            )
            self.rate = leader.rate
            for other in others:
                next(other.newest(), None)
            began = None
            for number, image in leader.newest():
                if began is None:
                    began = image.time
                wanted = image.time - self.offset
                partner = others[0].nearest(wanted) if others else None
                if partner and abs(partner.time - wanted) <= max(_MOST_APART, 1 / others[0].rate):
                    yield _UnreadPair(number, image.time - began, image, self._without_palette(partner))
                else:
                    yield _UnreadPair(number, image.time - began, image, None)

    def _recorded_pairs(self) -> Generator[_UnreadPair, None, None]:
        leader, *others = self._timed(self._opened())
        self.rate = leader.rate or DEFAULT_RATE
        self.frames = leader.length
        self.pixel_aspect = leader.pixel_aspect
        if leader.length:
            self.length = max(round(min(leader.length, self.end * self.rate) - self.start * self.rate), 1)
        partners = self._partners(leader, others[0]) if others else None
        number, images = leader.seek(self.start) if leader.seek and self.start > 0 else (0, leader.images)
        time = 0.0
        thermal_goes_on = True
        for image in images:
            number += 1
            time = image.time
            partner = partners.at(time) if partners else None
            if partners and partners.ended_before(time):
                partner = None
                if thermal_goes_on:
                    log.info("%s ends before frame %d; %s is tracked alone", others[0].name, number, leader.name)
                    thermal_goes_on = False
            yield _UnreadPair(number, time, image, partner)
        if leader.length and number < 0.98 * leader.length - 1:
            message = "only %d of %d frames could be decoded; %s may be cut short"
            log.warning(message, number, leader.length, leader.name)
        if partners and partners.lasts_until(time + 1 / self.rate):
            log.info("%s ends after frame %d; %s is tracked alone", leader.name, number, others[0].name)
            while partners.lasts_until(time + 1 / self.rate):
                number += 1
                time += 1 / self.rate
                yield _UnreadPair(number, time, None, partners.at(time))

    def _partners(self, leader: Recording, thermal: Recording) -> "_Nearest":
        lag = self.offset + _lag(leader, thermal)
        images = thermal.seek(self.start - lag)[1] if thermal.seek and self.start > lag else thermal.images
        return _Nearest(replace(thermal, images=map(self._without_palette, images)), lag, self.rate)

    def _without_palette(self, timed: TimedImage) -> TimedImage:
        return TimedImage(timed.time, functools.cache(lambda: self.undo_palette(timed.read())))

    def _timed(self, recordings: list[Recording]) -> list[Recording]:
        """The recordings with times in seconds. One without takes the given rate, its stated one, or the other's."""
        if self.rates and all(recording.rate for recording in recordings):
            raise PuraError("--fps has no effect on footage that has its own times; leave it out")
        own_rates = [recording.rate or recording.stated_rate for recording in recordings]
        known = next(filter(None, own_rates), DEFAULT_RATE)
        rates = [self.rates[0], self.rates[-1]] if self.rates else [rate or known for rate in own_rates]
        leader, other = recordings[0], recordings[-1]
        if len(self.rates) < 2 and (places := _places_by_number(leader.numbers, other.numbers)):
            placed = (TimedImage(place, image.read) for place, image in zip(places, other.images, strict=True))
            period = float(np.median(np.diff(places))) if places[1:] else 1
            other = _at_rate(replace(other, images=placed), rates[0])
            return [_at_rate(leader, rates[0]), replace(other, rate=rates[0] / period)]
        return [
            recording if recording.rate else _at_rate(recording, rate)
            for recording, rate in zip(recordings, rates, strict=False)
        ]


class _Nearest:
    """For rising times, a recording's nearest image; of two equally near, the earlier. A slow one is cross-faded."""

    def __init__(self, recording: Recording, lag: float, rate: float) -> None:
        self.images = (TimedImage(image.time + lag, image.read) for image in recording.images)
        self.period = 1 / (recording.rate or DEFAULT_RATE)
        self.is_slow = self.period * rate > 1.5
        self.now = next(self.images)
        self.next = next(self.images, None)

    def at(self, time: float) -> TimedImage | None:
        self._advance_to(time)
        before = self.now
        after = self.next or self.now
        reach = max(_MOST_APART, self.period)
        if self.is_slow and before.time + _SLACK < time < after.time < before.time + 2 * reach:
            weight = (time - before.time) / (after.time - before.time)
            return TimedImage(time, lambda: _cross_fade(before.read(), after.read(), weight))
        nearest = after if after.time - time < time - before.time - _SLACK else before
        has_begun = before.time - time < self.period - _SLACK
        return nearest if has_begun and abs(nearest.time - time) <= reach else None

    def ended_before(self, time: float) -> bool:
        return self.next is None and time > self.now.time + self.period - _SLACK

    def lasts_until(self, time: float) -> bool:
        """Whether it has an image at this time or later."""
        self._advance_to(time)
        return self.next is not None or self.now.time > time - _SLACK

    def _advance_to(self, time: float) -> None:
        while self.next and self.next.time < time + _SLACK:
            self.now = self.next
            self.next = next(self.images, None)


def _times_of(recording: Recording) -> list[float]:
    return recording.times() if recording.times else [image.time for image in recording.images]


def _cross_fade(before: np.ndarray, after: np.ndarray, weight: float) -> np.ndarray:
    return cv2.addWeighted(before, 1 - weight, after, weight, 0) if before.shape == after.shape else before


def _at_rate(source: Recording, rate: float) -> Recording:
    images = (TimedImage(timed.time / rate, timed.read) for timed in source.images)
    times, seek = source.times, source.seek

    def seek_seconds(time: float) -> tuple[int, Iterator[TimedImage]]:
        assert seek is not None
        passed, later = seek(time * rate)
        return passed, (TimedImage(timed.time / rate, timed.read) for timed in later)

    in_seconds = times and (lambda: [time / rate for time in times()])
    return replace(source, images=images, rate=rate, times=in_seconds, seek=seek and seek_seconds)


def _lag(leader: Recording, other: Recording) -> float:
    lag = 0 if leader.start is None or other.start is None else other.start - leader.start
    return lag if abs(lag) < _SAME_CLOCK else 0


def _places_by_number(leading: list[int] | None, other: list[int] | None) -> list[float] | None:
    """Where one folder's images lie among another's, if their numbers count the same thing."""
    if not leading or not other or len(leading) < 2:
        return None
    ranges_overlap = other[0] <= leading[-1] and other[-1] >= leading[0]
    if not ranges_overlap:
        return None
    if len(leading) == len(other) and abs(leading[0] - other[0]) <= 1:  # one may count from 0, and one from 1
        return None
    ours, theirs = (np.array([number - leading[0] for number in numbers], float) for numbers in (leading, other))
    outside = (theirs - theirs.clip(ours[0], ours[-1])) / np.median(np.diff(ours))
    return list(np.interp(theirs, ours, np.arange(len(ours))) + outside)
