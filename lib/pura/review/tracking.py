"""Tracking a review's stretches, outward from the frame that the user looks at."""

import contextlib
import threading
from collections.abc import Callable, Generator

import numpy as np

from pura.engine.scheduler import run_alone
from pura.errors import PuraError
from pura.footage.history import CameraHistory
from pura.footage.pairing import Pair
from pura.footage.watch import CameraState, WatchedFrame
from pura.review.tracks import Stretch, Tracks
from pura.tracker.target import Result
from pura.tracker.targets import Targets

MOST_RUNS = 4  # that keep their target while they wait
_PATIENCE = 30  # frames, by which another stretch must be nearer before it gets its turn
ReadPairs = Callable[[int, int], Generator[Pair, None, None]]  # from one frame to another, in either direction


class _Run:
    """One stretch's target, which keeps what it has learnt while other stretches have their turn."""

    def __init__(self, stretch: Stretch, first_pair: Pair, targets: Targets, history: CameraHistory) -> None:
        self.stack = contextlib.ExitStack()
        self.target = self.stack.enter_context(targets.taken())
        self.frame = stretch.start.frame
        self.box = list(stretch.start.box)
        self.watch = history.watch_from(self.frame)
        run_alone(self.target.start(self.watch(first_pair, [self.box]).frame, self.box))

    def skip_to(self, frame: int, box: list[float], history: CameraHistory) -> None:
        """Goes on after a frame that an earlier run has tracked."""
        self.frame, self.box = frame, box
        self.watch = history.watch_from(frame)
        self.target.expect(box)

    def track(self, pair: Pair) -> tuple[WatchedFrame, Result]:
        watched = self.watch(pair, [self.box])
        watched.tell(self.target, self.box)
        result = run_alone(self.target.step(watched.frame))
        self.frame, self.box = pair.number, result.box
        return watched, result


class StretchTracker:
    """Tracks what is untracked in `tracks`. It holds `lock` while it reads or changes them.

    `on_row` is called after each frame, and may raise to stop the work. `focus` is the frame in view.
    """

    def __init__(
        self,
        tracks: Tracks,
        lock: threading.RLock,
        targets: Targets,
        history: CameraHistory,
        read_pairs: ReadPairs,
        on_row: Callable[[], None],
    ) -> None:
        self.tracks, self.lock, self.targets, self.history = tracks, lock, targets, history
        self.read_pairs, self.on_row = read_pairs, on_row
        self.focus = tracks.first_frame
        self._runs: dict[object, _Run] = {}  # by their stretches' keys, the latest last
        self._assumed: dict[Stretch, CameraState] = {}  # the cameras' state at the start of each run

    def track_all(self) -> bool:
        """Returns whether there was anything to track."""
        has_tracked = False
        self._forget_misled()
        while stretch := self._nearest():
            self._track(stretch)
            self._forget_misled()
            has_tracked = True
        return has_tracked

    def was_misled(self) -> bool:
        """Whether a stretch was tracked before an earlier zoom or change of polarity was known."""
        return bool(self._misled())

    def _misled(self) -> list[Stretch]:
        with self.lock:
            starts = self._assumed.items()
            return [stretch for stretch, state in starts if state != self.history.state_at(stretch.start.frame)]

    def _forget_misled(self) -> None:
        with self.lock:
            for stretch in self._misled():
                self.tracks.forget(stretch)
                self._release(stretch.key)
                del self._assumed[stretch]

    def _distance(self, stretch: Stretch) -> int:
        return abs(self.tracks.next_frame(stretch) - self.focus)

    def _nearest(self) -> Stretch | None:
        with self.lock:
            return min(self.tracks.untracked(), key=self._distance, default=None)

    def _track(self, stretch: Stretch) -> None:
        """Goes on until the stretch is finished or edited away, or until another lies much nearer to the focus."""
        with self.lock:
            first = self.tracks.next_frame(stretch)
        run = self._run_of(stretch, first)
        with contextlib.closing(
            self.read_pairs(first, stretch.first if stretch.is_backward else stretch.last)
        ) as pairs:
            for pair in pairs:
                watched, result = run.track(pair)
                with self.lock:
                    goes_on = self.tracks.add(stretch, pair.number, result)
                    self.tracks.note_contrast(stretch.id, pair.number, watched.frame, result.box)
                self.on_row()
                is_at_end = pair.number == (stretch.first if stretch.is_backward else stretch.last)
                if not goes_on or is_at_end or self._is_overtaken(pair.number):
                    return
        raise PuraError("the footage ends early, and may be damaged")

    def _is_overtaken(self, frame: int) -> bool:
        if abs(frame - self.focus) <= _PATIENCE or frame % 4:
            return False
        with self.lock:
            nearest = self._nearest()
            return nearest is not None and 2 * self._distance(nearest) + _PATIENCE < abs(frame - self.focus)

    def _run_of(self, stretch: Stretch, first: int) -> _Run:
        """The run that will track the frame `first`: the one that stopped just before it, or a new one."""
        before = first + 1 if stretch.is_backward else first - 1
        run = self._runs.get(stretch.key)
        if run is None or run.frame != before:
            self._release(stretch.key)
            if len(self._runs) == MOST_RUNS:
                self._release(next(iter(self._runs)))
            with contextlib.closing(self.read_pairs(stretch.start.frame, stretch.start.frame)) as pairs:
                first_pair = next(pairs, None)
            if first_pair is None:
                raise PuraError("the footage ends early, and may be damaged")
            with self.lock:
                self._assumed.setdefault(stretch, self.history.state_at(stretch.start.frame))
            run = _Run(stretch, first_pair, self.targets, self.history)
            if before != run.frame:
                with self.lock:
                    box = self.tracks.own_rows(stretch)[before, :4]
                if np.isfinite(box).all():
                    run.skip_to(before, box.tolist(), self.history)
        self._runs.pop(stretch.key, None)
        self._runs[stretch.key] = run
        return run

    def _release(self, key: object) -> None:
        if run := self._runs.pop(key, None):
            run.stack.close()
