"""Watching one stream for what cameras do mid-run. It looks at a thumbnail, and further only after a sudden change."""

from collections import deque
from statistics import median

import cv2
import numpy as np

from pura.footage.palettes import is_colored
from pura.tracker.jumps import PICTURE_SIZE, Jump, coarse_correlation, jump_between

_BLANK_RANGE, _BLANK_FRAMES = 4, 3  # a flash is shorter
_LEAST_MOTION = 5  # grey levels somewhere in the picture. A scene with less is still, and cannot be seen to freeze.
_REPEATED, _MOVING = 0.2, 0.5  # of the usual change
_LEAST_REPEATS, _REPORTED_REPEATS = 3, 8  # until a stream is left out, and until that is reported
_SUDDEN, _FLIPPED = 2.5, -0.6


class Monitor:
    """Notices when one stream freezes, goes blank, changes its polarity, zooms or cuts."""

    def __init__(self, is_thermal: bool) -> None:
        self.is_thermal = is_thermal
        self.is_inverted = False
        self.is_live = True
        self.stop: str | None = None  # "blank" or "frozen", if that was the last event reported
        self.jump: Jump | None = None
        self.last: np.ndarray | None = None  # the latest picture that was new
        self.changes: deque[tuple[float, float]] = deque(maxlen=7)  # mean and largest, between new pictures
        self.repeats: deque[int] = deque([0], maxlen=7)  # how often each was repeated, as a slow camera's are
        self.blanks = 0  # flat pictures in a row
        self.gain = 0.0  # from a deep image's values to grey levels, once that is known

    def see(self, image: np.ndarray) -> list[str]:
        """The events of this image. `is_live` then tells whether it is new, and `jump` holds any zoom or cut."""
        picture = self._thumbnail(image)
        self.jump = None
        self.blanks = self.blanks + 1 if np.ptp(picture) <= _BLANK_RANGE else 0
        if self.blanks:
            if self.last is None or self.blanks < _BLANK_FRAMES:
                return []
            self.is_live = False
            return self._report("blank")
        if self.last is None:
            self.last = picture
            return []
        if self._is_repeat(picture):
            self.repeats[-1] += 1
            *earlier, latest = self.repeats
            knows_usual = len(self.changes) > 1
            unusual = latest - 2 * max(earlier, default=0) if knows_usual else 0
            self.is_live = unusual < _LEAST_REPEATS
            return self._report("frozen" if unusual >= _REPORTED_REPEATS else None)
        was_away = not self.is_live
        self.is_live = True
        if was_away:
            self.repeats[-1] = 0
        self.repeats.append(0)
        return self._report(None) + self._compare(image, picture, was_away)

    def _report(self, stop: str | None) -> list[str]:
        earlier = self.stop
        self.stop = stop
        return [] if stop == earlier else [stop or "resumed"]

    def _thumbnail(self, image: np.ndarray) -> np.ndarray:
        width, height = PICTURE_SIZE
        small = cv2.resize(cv2.resize(image, (2 * width, 2 * height)), PICTURE_SIZE, interpolation=cv2.INTER_AREA)
        grey = small if small.ndim == 2 else cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)
        picture = np.nan_to_num(grey.astype(np.float32))
        if image.dtype == np.uint8:
            return 255 - picture if self.is_inverted else picture
        # A fire must neither set the scale nor outweigh all else in the picture.
        if not self.gain:
            span = np.ptp(np.percentile(picture, [5, 95])) or np.ptp(np.percentile(picture, [1, 99]))
            if span:
                self.gain = 200 / float(span)
        scaled = picture * np.float32(self.gain or 1)
        middle = np.median(scaled[::4, ::4])
        return scaled.clip(middle - 255, middle + 255)

    def _change(self, picture: np.ndarray) -> tuple[float, float]:
        difference = cv2.absdiff(picture, self.last)  # type: ignore[arg-type]
        return cv2.mean(difference)[0], float(difference.max())

    def _usual(self) -> tuple[float, float]:
        means, peaks = zip(*self.changes or [(0, 0)], strict=True)
        return median(means), median(peaks)

    def _is_repeat(self, picture: np.ndarray) -> bool:
        """Compression keeps a repeated picture from being the very same."""
        mean, peak = self._change(picture)
        usual_mean, usual_peak = self._usual()
        share = _MOVING if self.repeats[-1] else _REPEATED
        return (
            usual_peak >= _LEAST_MOTION and peak <= max(share * usual_peak, 2) and mean <= max(share * usual_mean, 0.25)
        )

    def _compare(self, image: np.ndarray, picture: np.ndarray, was_away: bool) -> list[str]:
        assert self.last is not None
        events = []
        change = self._change(picture)
        mean_change, _ = change
        usual_change, _ = self._usual()
        if mean_change > _SUDDEN * usual_change + 1:
            has_polarity = image.dtype == np.uint8 and (self.is_thermal or not is_colored(image))
            if has_polarity and coarse_correlation(self.last, picture) < _FLIPPED:
                self.is_inverted = not self.is_inverted
                picture = 255 - picture
                events = ["polarity"]
                change = self._change(picture)
            elif self.changes and not was_away:
                self.jump = jump_between(self.last, picture)
                events = [self.jump.kind] if self.jump and self.jump.kind else []
        if was_away:
            self.jump = Jump(None)
        self.last = picture
        self.changes.append(change)
        return events
