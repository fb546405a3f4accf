"""A review's content: the user's edits, and the rows that were tracked from them.

Each keyframe starts its target afresh. The frames up to the next keyframe are tracked forward from it, and those before
it backward, until that meets the track from the keyframe before. So an edit costs only the stretches that it touches.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pura.review.edits import Box, Edits
from pura.scoring.metrics import overlap
from pura.tracker.target import Result

CONFIDENCE, LOST, COLUMNS = 4, 5, 6  # a row is x, y, w, h, confidence, lost
_SAME_OBJECT = 0.5  # in overlap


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


class Tracks:
    """The rows of every target from `first_frame` to `last_frame`. Arrays are indexed by frame; NaN is untracked."""

    def __init__(self, first_frame: int, last_frame: int) -> None:
        self.first_frame, self.last_frame = first_frame, last_frame
        self.edits = Edits()
        self.forward: dict[int, np.ndarray] = {}
        self.backward: dict[int, np.ndarray] = {}
        self.finished_backward: set[tuple[int, int]] = set()  # each stretch's target and keyframe
        self.events: set[tuple[int, str, str]] = set()  # frame, stream, event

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

    def replace_edits(self, edits: Edits) -> None:
        """Takes new edits. Rows stay where the keyframes that they were tracked from stay."""
        earlier = {stretch.key: stretch for stretch in self.stretches()}
        forward, backward, finished = self.forward, self.backward, self.finished_backward
        self.edits = edits
        self.forward = {target: self._empty_rows() for target in edits.targets}
        self.backward = {target: self._empty_rows() for target in edits.targets}
        self.finished_backward = set()
        for stretch in self.stretches():
            target = stretch.id
            if not stretch.is_backward:
                self.forward[target][stretch.first] = *stretch.start.box, 1, 0
            if stretch.key not in earlier:
                continue
            kept = slice(stretch.first, min(stretch.last, earlier[stretch.key].last) + 1)
            if stretch.is_backward:
                self.backward[target][kept] = backward[target][kept]
                self.finished_backward |= finished & {(target, stretch.start.frame)}
            else:
                self.forward[target][kept] = forward[target][kept]

    def add(self, stretch: Stretch, frame: int, result: Result) -> bool:
        """Stores a frame's result, if the edits still have its stretch. Returns whether that needs further frames."""
        now = next((present for present in self.stretches() if present.key == stretch.key), None)
        if now is None or frame > max(now.last, now.start.frame):
            return False
        row = np.array([*result.box, result.confidence, result.lost])
        if not stretch.is_backward:
            self.forward[stretch.id][frame] = row
            return frame < now.last
        if frame == stretch.start.frame:
            return True
        has_met = _show_the_same(row, self.forward[stretch.id][frame])
        if not has_met:
            self.backward[stretch.id][frame] = row
            if frame > stretch.first:
                return True
            self._keep_the_surer_parts(stretch)
        self.finished_backward.add((stretch.id, stretch.start.frame))
        return False

    def rows(self, target: int) -> np.ndarray:
        """A target's rows from both directions, lost where the user says that it is absent."""
        backward = self.backward[target]
        rows = np.where(np.isnan(backward), self.forward[target], backward)
        rows[self.absent(target), CONFIDENCE:] = 0, 1
        return rows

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

    def _keep_the_surer_parts(self, stretch: Stretch) -> None:
        """Where two directions never met, the forward one serves up to the frame that gives the most confidence."""
        frames = slice(stretch.first, stretch.last + 1)
        backward = self.backward[stretch.id][frames]
        lead = np.nan_to_num(self.forward[stretch.id][frames, CONFIDENCE], nan=-1) - backward[:, CONFIDENCE]
        split = int(np.argmax([0, *lead.cumsum()]))
        backward[:split] = np.nan

    def _empty_rows(self) -> np.ndarray:
        return np.full((self.last_frame + 1, COLUMNS), np.nan, np.float32)


def _show_the_same(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two rows both have the target, and in one place."""
    return bool(first[LOST] == second[LOST] == 0 and overlap(first[:4], second[:4]) > _SAME_OBJECT)
