"""Where to search next, and how far to believe the network's answer."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pura.config import Test
from pura.tracker.crops import Region
from pura.tracker.engine import Estimate

# Confidences are fractions of the usual one in this sequence, and distances are in √(w·h).
_NO_TRUST, _FULL_TRUST, _SURE, _FIT_FOR_TEMPLATE = 0.3, 0.85, 0.85, 0.9
_NEAR, _NEAR_TRUST, _FAINTEST = 0.3, 0.6, 0.08
_JUMP_PENALTY, _PENALTY_FADE = 0.3, 0.1
_USUAL_RATE, _USUAL_RATE_WHEN_LOST, _LEAST_USUAL, _RECENT_RATE = 0.03, 0.003, 0.5, 0.3
_VELOCITY_RATE, _VELOCITY_DECAY, _LARGEST_KICK, _STEADY_VELOCITY_RATE = 0.2, 0.95, 0.1, 0.5
_COURSE_LIFE, _LONG_LOSS, _COURSE_CHECK_INTERVAL = 60, 6, 4  # frames
_OFF_COURSE, _BACK_ON_COURSE = 0.6, 0.8


class Decision(NamedTuple):
    box: np.ndarray
    lost: bool
    fit_for_template: bool


class SearchPolicy:
    """The paper's way: search around the last box, and believe every answer."""

    def __init__(self, test: Test, search_factor: float) -> None:
        self.test, self.search_factor = test, search_factor

    def search(self, box: np.ndarray) -> tuple[Region, float]:
        """The region, and the weight of the window on its score map."""
        return Region.around(box, self.search_factor), self.test.window

    def decide(self, box: np.ndarray, estimate: Estimate, region: Region) -> Decision:
        # The paper's loop takes the crop to be centred on the last box, though its edges were rounded to pixels.
        center = _center(box) + (estimate.box[:2] - 0.5) * region.side
        return Decision(_resized(center, box, estimate.box[2:] * region.side, self.test.size_rate), False, True)


@dataclass
class Course:
    """Where the target would be, had it gone on as when it was last seen beyond uncertainty."""

    center: np.ndarray
    velocity: np.ndarray
    usual: float
    age: int = 0
    frames_lost: int = 0

    def advance(self, lost: bool) -> None:
        self.center = self.center + self.velocity
        self.age, self.frames_lost = self.age + 1, self.frames_lost + lost

    def is_settled(self, confidence: float) -> bool:
        return self.age > _COURSE_LIFE or (self.frames_lost < _LONG_LOSS and confidence > _SURE * self.usual)

    def disputes(self, box: np.ndarray) -> bool:
        """After a long loss, a box away from the course may be on the occluder."""
        return self.frames_lost >= _LONG_LOSS and _length(self.center - _center(box)) > _OFF_COURSE * _extent(box)


class CautiousPolicy(SearchPolicy):
    """Weighs each answer against the target's motion so far, so that an occluder or a look-alike cannot take over."""

    def __init__(self, test: Test, search_factor: float) -> None:
        super().__init__(test, search_factor)
        self.velocity, self.steady_velocity = np.zeros(2), np.zeros(2)
        self.usual, self.recent = 0.0, 0.0  # confidences; the first answer sets the usual one
        self.frames_lost, self.was_sure = 0, True
        self.course: Course | None = None

    def search(self, box: np.ndarray) -> tuple[Region, float]:
        if course := self._course_to_check(box):
            # A full window, so that the occluder at the edge of this region is not found again.
            return Region.around([*(course.center - box[2:] / 2), *box[2:]], self.search_factor), 1
        # Only every other search is wide: a target that is merely faint is found best at its usual scale.
        widening = min(1 + self.test.widen_rate * self.frames_lost * (self.frames_lost % 2), self.test.widen_limit)
        region = Region.around(box + [*self.velocity, 0, 0], self.search_factor * widening)
        return region, self.test.window if self.was_sure else 0

    def decide(self, box: np.ndarray, estimate: Estimate, region: Region) -> Decision:
        extent, expected, confidence = _extent(box), _center(box) + self.velocity, estimate.confidence
        found = [region.left, region.top] + estimate.box[:2] * region.side
        course = self._course_to_check(box)
        if course and _length(found - expected) > _OFF_COURSE * extent:
            if confidence < max(self.recent, _BACK_ON_COURSE * course.usual):
                course.advance(lost=False)
                return Decision(box + [*self.velocity, 0, 0], bool(self.frames_lost), False)
            expected, self.velocity, self.course = found, course.velocity, None
        surprise = found - expected
        trust, lost, fit = self._judge(confidence, _length(surprise) / extent)
        self.frames_lost = self.frames_lost + 1 if lost else 0
        if lost:
            self.velocity = self.velocity * _VELOCITY_DECAY
        else:
            kick = (trust * surprise).clip(-_LARGEST_KICK * extent, _LARGEST_KICK * extent)
            self.velocity = self.velocity + _VELOCITY_RATE * trust * kick
        self.steady_velocity = self.steady_velocity + _STEADY_VELOCITY_RATE * (self.velocity - self.steady_velocity)
        size_rate = 0 if lost else trust * self.test.size_rate
        box = _resized(expected + trust * surprise, box, estimate.box[2:] * region.side, size_rate)
        if self.course is None or self.course.is_settled(confidence):
            self.course = Course(_center(box), self.steady_velocity, self.usual)
        else:
            self.course.advance(lost)
        return Decision(box, lost, fit and not self.course.disputes(box))

    def _course_to_check(self, box: np.ndarray) -> Course | None:
        course = self.course
        return course if course and course.age % _COURSE_CHECK_INTERVAL == 0 and course.disputes(box) else None

    def _judge(self, confidence: float, jump: float) -> tuple[float, bool, bool]:
        """The fraction of the way to go, whether the target seems lost, and whether it would make a template."""
        usual = max(self.usual or confidence, _LEAST_USUAL)
        self.was_sure = confidence / usual > _SURE
        self.recent += _RECENT_RATE * (confidence - self.recent)
        belief = confidence / usual - _JUMP_PENALTY * min(jump, 1) / (1 + _PENALTY_FADE * self.frames_lost)
        lost = belief < self.test.lost_below
        self.usual = usual + (confidence - usual) * (_USUAL_RATE_WHEN_LOST if lost else _USUAL_RATE)
        trust = float(np.interp(belief, [_NO_TRUST, _FULL_TRUST], [0, 1])) ** 2
        if jump < _NEAR and confidence > _FAINTEST:
            trust = max(trust, _NEAR_TRUST)
        return trust, lost, not lost and belief > _FIT_FOR_TEMPLATE


def _extent(box: np.ndarray) -> float:
    return float(np.sqrt(box[2:].prod()))


def _length(vector: np.ndarray) -> float:
    return float(np.linalg.norm(vector))


def _center(box: np.ndarray) -> np.ndarray:
    return box[:2] + box[2:] / 2


def _resized(center: np.ndarray, box: np.ndarray, size: np.ndarray, rate: float) -> np.ndarray:
    size = box[2:] + rate * (size - box[2:])
    return np.concatenate([center - size / 2, size])
