"""A review's content: the user's edits, and the rows that were tracked from them.

Each keyframe starts its target afresh. The frames up to the next keyframe are tracked forward from it, and those before
it backward, until that meets the track from the keyframe before. So an edit costs only the stretches that it touches.
The rows that those had stay, as stale ones, until new rows replace them.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pura.review.edits import Box, Edits
from pura.scoring.metrics import overlap
from pura.tracker.target import Result

CONFIDENCE, LOST, COLUMNS = 4, 5, 6  # a row is x, y, w, h, confidence, lost
_SAME_OBJECT = 0.5  # in overlap
_UNSEEN = 0.4  # of the contrast that a stream usually has inside a target's box
_REMEMBERED_BYTES = 2**26  # of the rows of stretches that edits have replaced


class GivenBox(NamedTuple):
    """A box that the user has given, and its frame."""

    frame: int
    box: Box


class Stretch(NamedTuple):
    """The frames `first` to `last` of a target, which are tracked from a keyframe at one end."""

    id: int
    start: GivenBox
    first: int
    last: int
    is_backward: bool = False
    meets: GivenBox | None = None  # of a backward stretch: the keyframe before it

    @property
    def key(self) -> tuple[object, ...]:
        """Equal for stretches that give the same rows, as far as both reach."""
        return self.id, self.start, self.is_backward, self.meets


class _Rows(NamedTuple):
    """What has been tracked of a stretch, from its first frame on."""

    rows: np.ndarray
    is_finished: bool  # of a backward stretch


class Tracks:
    """The rows of every target from `first_frame` to `last_frame`. Arrays are indexed by frame; NaN is untracked."""

    def __init__(self, first_frame: int, last_frame: int) -> None:
        self.first_frame, self.last_frame = first_frame, last_frame
        self.edits = Edits()
        self.forward: dict[int, np.ndarray] = {}
        self.backward: dict[int, np.ndarray] = {}
        self.finished_backward: set[tuple[int, int]] = set()  # each stretch's target and keyframe
        self.stale: dict[int, np.ndarray] = {}
        self.contrast: dict[int, np.ndarray] = {}  # inside the box, in visible and in thermal
        self._replaced: dict[object, _Rows] = {}  # by their stretches' keys, for an undo; the latest last

    def stretches(self) -> Iterator[Stretch]:
        """Each target's forward stretches, and then its backward ones."""
        for target, edits in self.edits.targets.items():
            keyframes = [GivenBox(*entry) for entry in sorted(edits.boxes.items())]
            ends = [*(keyframe.frame - 1 for keyframe in keyframes[1:]), self.last_frame]
            for keyframe, last in zip(keyframes, ends, strict=True):
                yield Stretch(target, keyframe, keyframe.frame, last)
            for before, keyframe in zip([None, *keyframes], keyframes, strict=False):
                first = before.frame + 1 if before else self.first_frame
                if first < keyframe.frame:
                    yield Stretch(target, keyframe, first, keyframe.frame - 1, is_backward=True, meets=before)

    def untracked(self) -> list[Stretch]:
        return [stretch for stretch in self.stretches() if not self._is_tracked(stretch)]

    def next_frame(self, stretch: Stretch) -> int:
        """The frame with which tracking a stretch goes on."""
        missing = stretch.first + np.flatnonzero(np.isnan(self.own_rows(stretch)[stretch.first : stretch.last + 1, 0]))
        if stretch.is_backward:
            return int(missing.max(initial=stretch.first))
        return int(missing.min(initial=stretch.last))

    def own_rows(self, stretch: Stretch) -> np.ndarray:
        """Its target's rows in the stretch's direction, for all frames."""
        rows = (self.backward if stretch.is_backward else self.forward).get(stretch.id)
        return self._empty_rows() if rows is None else rows

    def replace_edits(self, edits: Edits) -> None:
        """Takes new edits. A stretch that was there before, now or earlier, gets its rows back."""
        for stretch in self.stretches():
            self._remember(stretch)
        shown = {target: self._shown_rows(target) for target in self.edits.targets}
        self.edits = edits
        self.stale = {target: shown.get(target, self._empty_rows()) for target in edits.targets}
        self.forward = {target: self._empty_rows() for target in edits.targets}
        self.backward = {target: self._empty_rows() for target in edits.targets}
        self.contrast = {target: self.contrast.get(target, self._empty_rows()[:, :2]) for target in edits.targets}
        self.finished_backward = set()
        for stretch in self.stretches():
            self._recall(stretch)
        size = sum(earlier.rows.nbytes for earlier in self._replaced.values())
        while size > _REMEMBERED_BYTES:
            size -= self._replaced.pop(next(iter(self._replaced))).rows.nbytes

    def forget(self, stretch: Stretch) -> None:
        """Makes a stretch's rows stale."""
        self._replaced.pop(stretch.key, None)
        if now := self._present(stretch):
            self.stale[now.id] = self._shown_rows(now.id)
            self.own_rows(now)[now.first + (not now.is_backward) : now.last + 1] = np.nan
            if now.is_backward:
                self.finished_backward.discard((now.id, now.start.frame))

    def add(self, stretch: Stretch, frame: int, result: Result) -> bool:
        """Stores a frame's result, if the edits still have its stretch. Returns whether that needs further frames."""
        now = self._present(stretch)
        if now is None or not now.first <= frame <= now.last:
            return False
        row = np.array([*result.box, result.confidence, result.lost])
        self.own_rows(now)[frame] = row
        if now.is_backward:
            if frame > now.first and not _show_the_same(row, self.forward[now.id][frame]):
                return True
            self.finished_backward.add((now.id, now.start.frame))
        elif frame < now.last:
            return True
        self._join_directions(now.id, now.last + 1)
        return False

    def note_contrast(self, target: int, frame: int, image: np.ndarray, box: list[float]) -> None:
        """Keeps the contrast that each stream of an H × W × 6 `image` has inside a target's box."""
        x, y, w, h = (max(round(value), 0) for value in box)
        inside = image[y : y + h : h // 32 + 1, x : x + w : w // 32 + 1, 1::3]
        if inside.size and target in self.contrast:
            self.contrast[target][frame] = inside.std((0, 1))

    def rows(self, target: int) -> np.ndarray:
        """A target's rows as the page shows them, lost where the user says that it is absent."""
        rows = self._shown_rows(target)
        rows[self.absent(target), CONFIDENCE:] = 0, 1
        return rows

    def rows_at(self, frame: int) -> dict[int, np.ndarray]:
        """The row of each target that has one in this frame."""
        kinds = self.stale, self.forward, self.backward  # each replaces the one before it
        return {target: rows[frame] for kind in kinds for target, rows in kind.items() if np.isfinite(rows[frame, 0])}

    def is_stale(self, target: int) -> np.ndarray:
        """For each frame, whether its row is from before an edit, and will be tracked again."""
        is_untracked = np.isnan(self.forward[target][:, 0]) & np.isnan(self.backward[target][:, 0])
        return is_untracked & np.isfinite(self.stale[target][:, 0])

    def is_one_sided(self, target: int) -> np.ndarray:
        """For each frame, whether one stream shows far less in the box than it usually does, and the other does not."""
        contrast = self.contrast[target]
        measured = contrast[np.isfinite(contrast[:, 0])]
        if not len(measured):
            return np.zeros(len(contrast), bool)
        is_unseen = contrast < _UNSEEN * np.percentile(measured, 75, axis=0)
        return (is_unseen.sum(1) == 1) & measured.any(0).all() & ~self.absent(target)

    def absent(self, target: int) -> np.ndarray:
        """For each frame, whether the user has marked the target absent."""
        absent = np.zeros(self.last_frame + 1, bool)
        for first, last in self.edits.targets[target].absent:
            absent[first : last + 1] = True
        return absent

    def unchecked(self) -> list[tuple[int, int]]:
        """Each frame and target where the tracker was lost, and the user has not said that the target is absent."""
        return sorted(
            (frame, target)
            for target in self.edits.targets
            for frame in np.flatnonzero((self.rows(target)[:, LOST] == 1) & ~self.absent(target)).tolist()
        )

    def results(self) -> list[dict[int, Result]]:
        """For each frame from 0, the result of each target that has one."""
        results: list[dict[int, Result]] = [{} for _ in range(self.last_frame + 1)]
        for target in sorted(self.edits.targets):
            rows = self.rows(target)
            for frame in np.flatnonzero(~np.isnan(rows[:, 0])):
                *box, confidence, lost = rows[frame].tolist()
                results[frame][target] = Result(box, confidence, bool(lost))
        return results

    def _is_tracked(self, stretch: Stretch) -> bool:
        if stretch.is_backward:
            return (stretch.id, stretch.start.frame) in self.finished_backward
        return not np.isnan(self.forward[stretch.id][stretch.first : stretch.last + 1, 0]).any()

    def _present(self, stretch: Stretch) -> Stretch | None:
        """The stretch as the edits now have it."""
        return next((present for present in self.stretches() if present.key == stretch.key), None)

    def _shown_rows(self, target: int) -> np.ndarray:
        tracked = np.where(np.isnan(self.backward[target]), self.forward[target], self.backward[target])
        return np.where(np.isnan(tracked), self.stale[target], tracked)

    def _remember(self, stretch: Stretch) -> None:
        """Keeps a stretch's rows, with any further ones that it had before a keyframe cut it short."""
        rows = self.own_rows(stretch)[stretch.first : stretch.last + 1]
        earlier = self._replaced.pop(stretch.key, None)
        further = earlier.rows[len(rows) :] if earlier else rows[:0]
        is_finished = stretch.is_backward and self._is_tracked(stretch)
        self._replaced[stretch.key] = _Rows(np.concatenate([rows, further]), is_finished)

    def _recall(self, stretch: Stretch) -> None:
        rows = self.own_rows(stretch)[stretch.first : stretch.last + 1]
        if earlier := self._replaced.get(stretch.key):
            rows[: len(earlier.rows)] = earlier.rows[: len(rows)]
            if earlier.is_finished:
                self.finished_backward.add((stretch.id, stretch.start.frame))
        if not stretch.is_backward:
            rows[0] = *stretch.start.box, 1, 0

    def _join_directions(self, target: int, keyframe: int) -> None:
        """Once both directions before a keyframe are tracked, keeps the backward rows only after the two meet.

        Where they never do, the forward rows serve up to the frame that gives the most confidence.
        """
        first = max((frame + 1 for frame in self.edits.targets[target].boxes if frame < keyframe), default=keyframe)
        forward, backward = self.forward[target][first:keyframe], self.backward[target][first:keyframe]
        if (target, keyframe) not in self.finished_backward or np.isnan(forward).any():
            return
        meetings = np.flatnonzero(_show_the_same(forward, backward))
        lead = np.nan_to_num(forward[:, CONFIDENCE] - backward[:, CONFIDENCE])
        split = meetings[-1] + 1 if len(meetings) else int(np.argmax([0, *lead.cumsum()]))
        backward[:split] = np.nan

    def _empty_rows(self) -> np.ndarray:
        return np.full((self.last_frame + 1, COLUMNS), np.nan, np.float32)


def _show_the_same(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Whether two rows both have the target, and in one place. It also takes two arrays of rows."""
    are_found = (first[..., LOST] == 0) & (second[..., LOST] == 0)
    return are_found & (overlap(first[..., :4], second[..., :4]) > _SAME_OBJECT)
