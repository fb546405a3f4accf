"""One or two sources as pairs of images that show the same moment."""

import bisect
import contextlib
import functools
import logging
import math
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from pura.data.video import DEFAULT_RATE
from pura.errors import PuraError
from pura.footage.live import LiveSource, is_live
from pura.footage.palettes import PaletteUndoer
from pura.footage.sources import STANDARD_INPUT, Shot, Source, open_recording

log = logging.getLogger(__name__)
_MOST_APART = 0.5  # seconds, or one frame's time if that is more; beyond it a frame counts as missing
_SAME_CLOCK = 60  # seconds between two files' first timestamps
_SLACK = 1.5e-3  # Matroska rounds times to milliseconds


class Pair(NamedTuple):
    number: int  # of the frame in the leading stream, from 1
    time: float
    visible: np.ndarray | None
    thermal: np.ndarray | None

    @property
    def leading(self) -> np.ndarray:
        return next(image for image in (self.visible, self.thermal) if image is not None)

    @property
    def size(self) -> tuple[int, int]:
        return self.leading.shape[1], len(self.leading)


class Moment(NamedTuple):
    """A pair that is not read yet."""

    number: int
    time: float
    leading: Shot
    thermal: Shot | None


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
    palettes: list[tuple[int, str]] = field(init=False, default_factory=list)  # each with its first frame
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
        with contextlib.closing(self._live_moments() if self.live else self._recorded_moments()) as moments:
            for moment in moments:
                if moment.time >= self.end - _SLACK:
                    break
                if moment.time >= self.start - _SLACK:
                    if count % every == 0:
                        yield self._read(moment)
                    count += 1
            else:
                self.has_ended = not self.live
        if not count:
            fix = "lower --start" if self.start else "check --offset, and that it delivers video"
            raise PuraError(f"the footage has no frame from {self.start:g} s on; {fix}")

    def palette_at(self, number: int) -> str | None:
        """The one that was undone in a pair that has been read."""
        return next((name for first, name in self.palettes[::-1] if first <= number), None)

    def times(self) -> list[float]:
        """Of all frames of a recording, whatever the start and the end."""
        leader = self._timed(self._opened())[0]
        return leader.times() if leader.times else [shot.time for shot in leader.shots]

    def last_number(self, times: list[float]) -> int:
        """Of the last pair before the end, given the leading stream's times."""
        leader, *others = self._timed(self._opened())
        end = self.end
        for other in others:
            last = (other.times() if other.times else [shot.time for shot in other.shots])[-1]
            end = min(end, last + self.offset + _lag(leader, other) + 1 / (other.rate or DEFAULT_RATE))
        return bisect.bisect_left(times, end - _SLACK)

    def glimpse(self, time: float) -> Pair:
        """Each video's key frame at or before `time`, which is quick to decode. Its number is not known."""
        leader, *others = self._timed(self._opened())
        lags = [0, *(self.offset + _lag(leader, other) for other in others)]
        shots = [next(one.seek(time - lag)[1]) for one, lag in zip((leader, *others), lags, strict=True) if one.seek]
        if len(shots) < len(lags):
            return next(replace(self, start=time, end=math.inf).pairs())
        return self._read(Moment(0, time, shots[0], self._without_palette(shots[1]) if others else None))

    def as_json(self) -> dict[str, Any]:
        visible, thermal = (one and str(Path(one).absolute()) for one in (self.visible, self.thermal))
        times = {"offset": self.offset, "rates": list(self.rates), "start": self.start}
        return {
            "visible": visible,
            "thermal": thermal,
            "split": self.split,
            **times,
            "end": None if math.isinf(self.end) else self.end,
        }

    def _read(self, moment: Moment) -> Pair:
        pair = Pair(moment.number, moment.time, *self._images(moment))
        if self.undo_palette.name and self.undo_palette.name != self.palette_at(moment.number):
            self.palettes.append((moment.number, self.undo_palette.name))
        return pair

    def _opened(self) -> list[Source]:
        named = zip((self.visible, self.thermal), (False, True), strict=True)
        opened = [open_recording(str(location), is_thermal) for location, is_thermal in named if location is not None]
        if len(opened) == 2 and opened[0].track and opened[0].track == opened[1].track:
            path = opened[0].track[0].name
            raise PuraError(f"{path}: both streams are the same track; name the two, as in {path}#1 and {path}#2")
        return opened

    def _images(self, moment: Moment) -> tuple[np.ndarray | None, np.ndarray | None]:
        image = moment.leading.read()
        if self.split == "side":
            return image[:, : image.shape[1] // 2], self.undo_palette(image[:, image.shape[1] // 2 :])
        if self.split == "stacked":
            return image[: len(image) // 2], self.undo_palette(image[len(image) // 2 :])
        return (
            (None, self.undo_palette(image))
            if self.visible is None
            else (image, moment.thermal and moment.thermal.read())
        )

    def _live_moments(self) -> Generator[Moment, None, None]:
        with contextlib.ExitStack() as stack:
            leader, *others = (
                stack.enter_context(contextlib.closing(LiveSource(location, location == self.thermal, self.patience)))
                for location in self.locations
            )
            self.rate, began = leader.rate, None
            for other in others:
                next(other.newest(), None)
            for number, shot in leader.newest():
                began, wanted = shot.time if began is None else began, shot.time - self.offset
                partner = others[0].nearest(wanted) if others else None
                is_fresh = partner and abs(partner.time - wanted) <= max(_MOST_APART, 1 / others[0].rate)
                yield Moment(
                    number, shot.time - began, shot, self._without_palette(partner) if partner and is_fresh else None
                )

    def _recorded_moments(self) -> Generator[Moment, None, None]:
        leader, *others = self._timed(self._opened())
        self.rate, self.frames, self.pixel_aspect = leader.rate or DEFAULT_RATE, leader.length, leader.pixel_aspect
        number, shots = leader.seek(self.start) if leader.seek and self.start > 0 else (0, leader.shots)
        self.length = leader.length and max(round(min(leader.length, self.end * self.rate) - self.start * self.rate), 1)
        partners = None
        if others:
            thermal, lag = others[0], self.offset + _lag(leader, others[0])
            passed, later = thermal.seek(self.start - lag) if thermal.seek and self.start > lag else (0, thermal.shots)
            partners = _Nearest(replace(thermal, shots=map(self._without_palette, later)), lag, self.rate)
            partners.count += passed
        for number, shot in enumerate(shots, number + 1):  # noqa: B020
            partner = partners.at(shot.time) if partners else None
            if partners and partners.ended_before(shot.time):
                message = (
                    "the streams differ in length: %s has %d frames and ends first; the first %d of %s are tracked"
                )
                log.warning(message, others[0].name, partners.count, number - 1, leader.name)
                return
            yield Moment(number, shot.time, shot, partner)
        if leader.length and number < 0.98 * leader.length - 1:
            log.warning(
                "only %d of %d frames could be decoded; %s may be cut short", number, leader.length, leader.name
            )
        elif partners and partners.goes_on_after(shot.time + 1 / self.rate):
            log.warning("the streams differ in length: %s has %d frames and ends first", leader.name, number)

    def _without_palette(self, shot: Shot) -> Shot:
        return Shot(shot.time, functools.cache(lambda: self.undo_palette(shot.read())))

    def _timed(self, sources: list[Source]) -> list[Source]:
        """With times in seconds. A source with no rate takes the one given for it, or else the other's."""
        if self.rates and all(source.rate for source in sources):
            raise PuraError("--fps has no effect on video, which has its own times; leave it out")
        known = next((source.rate for source in sources if source.rate), DEFAULT_RATE)
        given = [self.rates[0], self.rates[-1]] if self.rates else [known] * 2
        if len(self.rates) < 2 and (places := _places_by_number(sources[0].numbers, sources[-1].numbers)):
            shots = (Shot(place, shot.read) for place, shot in zip(places, sources[1].shots, strict=True))
            period = float(np.median(np.diff(places))) if places[1:] else 1
            return [
                _at_rate(sources[0], given[0]),
                replace(_at_rate(replace(sources[1], shots=shots), given[0]), rate=given[0] / period),
            ]
        return [source if source.rate else _at_rate(source, rate) for source, rate in zip(sources, given, strict=False)]


class _Nearest:
    """For rising times, a source's nearest shot; of two equally near, the earlier. A slow source is cross-faded."""

    def __init__(self, source: Source, lag: float, rate: float) -> None:
        self.shots = (Shot(shot.time + lag, shot.read) for shot in source.shots)
        self.period, self.count = 1 / (source.rate or DEFAULT_RATE), 1
        self.is_slow = self.period * rate > 1.5
        self.now, self.next = next(self.shots), next(self.shots, None)

    def at(self, moment: float) -> Shot | None:
        while self.next and self.next.time < moment + _SLACK:
            self.now, self.next, self.count = self.next, next(self.shots, None), self.count + 1
        before, after, reach = self.now, self.next or self.now, max(_MOST_APART, self.period)
        if self.is_slow and before.time + _SLACK < moment < after.time < before.time + 2 * reach:
            weight = (moment - before.time) / (after.time - before.time)
            return Shot(moment, lambda: _cross_fade(before.read(), after.read(), weight))
        nearest = after if after.time - moment < moment - before.time - _SLACK else before
        has_begun = before.time - moment < self.period - _SLACK
        return nearest if has_begun and abs(nearest.time - moment) <= reach else None

    def ended_before(self, moment: float) -> bool:
        return self.next is None and moment > self.now.time + self.period - _SLACK

    def goes_on_after(self, moment: float) -> bool:
        return self.next is not None and self.next.time > moment - _SLACK


def _cross_fade(before: np.ndarray, after: np.ndarray, weight: float) -> np.ndarray:
    return cv2.addWeighted(before, 1 - weight, after, weight, 0) if before.shape == after.shape else before


def _at_rate(source: Source, rate: float) -> Source:
    return replace(source, shots=(Shot(shot.time / rate, shot.read) for shot in source.shots), rate=rate)


def _lag(leader: Source, other: Source) -> float:
    lag = 0 if leader.start is None or other.start is None else other.start - leader.start
    return lag if abs(lag) < _SAME_CLOCK else 0


def _places_by_number(leading: list[int] | None, other: list[int] | None) -> list[float] | None:
    """Where one folder's images lie among another's, if their numbers count the same thing."""
    if not leading or not other or len(leading) < 2 or other[0] > leading[-1] or other[-1] < leading[0]:
        return None
    if len(leading) == len(other) and abs(leading[0] - other[0]) <= 1:  # one may count from 0, and one from 1
        return None
    ours, theirs = (np.array([number - leading[0] for number in numbers], float) for numbers in (leading, other))
    outside = (theirs - theirs.clip(ours[0], ours[-1])) / np.median(np.diff(ours))
    return list(np.interp(theirs, ours, np.arange(len(ours))) + outside)
