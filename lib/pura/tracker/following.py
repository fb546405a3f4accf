"""Where to search next, and how far to believe the network's answer."""

from typing import NamedTuple

import numpy as np

from pura.config import Test
from pura.tracker.crops import Region
from pura.tracker.engine import Estimate

# Confidences are shares of the usual one in this sequence, and distances are in √(w·h).
_NO_TRUST, _FULL_TRUST, _SURE, _FIT_FOR_TEMPLATE = 0.3, 0.85, 0.85, 0.9
_NEAR, _NEAR_TRUST, _FAINTEST = 0.3, 0.7, 0.08
_JUMP_PENALTY, _PENALTY_FADE = 0.45, 0.1
_USUAL_RATE, _USUAL_RATE_WHEN_LOST, _LEAST_USUAL = 0.03, 0.003, 0.5
_VELOCITY_RATE, _VELOCITY_DECAY, _LARGEST_KICK = 0.3, 0.95, 0.1
_REACH, _COURSE_DECAY = 1.0, 0.98


class Verdict(NamedTuple):
    box: np.ndarray
    lost: bool
    fit_for_template: bool


class Follower:
    """The paper's way: search around the last box, and believe every answer."""

    def __init__(self, test: Test, search_factor: float) -> None:
        self.test, self.search_factor = test, search_factor

    def search(self, box: np.ndarray) -> tuple[Region, float]:
        """The region, and the weight of the window on its score map."""
        return Region.around(box, self.search_factor), self.test.window

    def follow(self, box: np.ndarray, estimate: Estimate, region: Region) -> Verdict:
        # The paper's loop takes the crop to be centred on the last box, though its edges were rounded to pixels.
        center = _center(box) + (estimate.box[:2] - 0.5) * region.side
        return Verdict(_resized(center, box, estimate.box[2:] * region.side, self.test.size_rate), False, True)


class CautiousFollower(Follower):
    """Weighs each answer against the target's course so far, so that an occluder or a look-alike cannot take over."""

    def __init__(self, test: Test, search_factor: float) -> None:
        super().__init__(test, search_factor)
        self.velocity, self.frames_lost, self.frames_unsure = np.zeros(2), 0, 0
        self.usual: float | None = None
        # How the target moved when last seen for sure, and where that course now lies, seen from the box.
        self.sure_velocity, self.to_course = np.zeros(2), np.zeros(2)

    def search(self, box: np.ndarray) -> tuple[Region, float]:
        shift, widening = self.velocity, 1.0
        # Only every other search looks further: a target that is merely faint is found best at its usual scale.
        if self.frames_unsure % 2:
            reach = _REACH * np.sqrt(box[2:].prod())
            shift = shift + self.to_course.clip(-reach, reach)
            widening = min(1 + self.test.widen_rate * self.frames_lost, self.test.widen_limit)
        region = Region.around(box + [*shift, 0, 0], self.search_factor * widening)
        return region, 0 if self.frames_unsure else self.test.window

    def follow(self, box: np.ndarray, estimate: Estimate, region: Region) -> Verdict:
        extent, expected = np.sqrt(box[2:].prod()), _center(box) + self.velocity
        surprise = [region.left, region.top] + estimate.box[:2] * region.side - expected
        jump, off_course = np.linalg.norm([surprise, surprise - self.to_course], axis=1) / extent
        trust, lost, fit = self._judge(estimate.confidence, jump, off_course)
        self.to_course = (self.to_course + self.sure_velocity - self.velocity - trust * surprise) * bool(
            self.frames_unsure
        )
        self.frames_lost = self.frames_lost + 1 if lost else 0
        if lost:
            self.velocity = self.velocity * _VELOCITY_DECAY
        else:
            kick = (trust * surprise).clip(-_LARGEST_KICK * extent, _LARGEST_KICK * extent)
            self.velocity = self.velocity + _VELOCITY_RATE * trust * kick
        self.sure_velocity = self.sure_velocity * _COURSE_DECAY if self.frames_unsure else self.velocity
        size_rate = 0 if lost else trust * self.test.size_rate
        return Verdict(_resized(expected + trust * surprise, box, estimate.box[2:] * region.side, size_rate), lost, fit)

    def _judge(self, confidence: float, jump: float, off_course: float) -> tuple[float, bool, bool]:
        """The share of the way to go, whether the target seems lost, and whether it would make a template."""
        usual = max(confidence if self.usual is None else self.usual, _LEAST_USUAL)
        self.frames_unsure = 0 if confidence / usual > _SURE else self.frames_unsure + 1
        belief = confidence / usual - _JUMP_PENALTY * min(jump, off_course, 1) / (1 + _PENALTY_FADE * self.frames_lost)
        lost = belief < self.test.lost_below
        self.usual = usual + (confidence - usual) * (_USUAL_RATE_WHEN_LOST if lost else _USUAL_RATE)
        trust = float(np.interp(belief, [_NO_TRUST, _FULL_TRUST], [0, 1])) ** 2
        if jump < _NEAR and confidence > _FAINTEST:
            trust = max(trust, _NEAR_TRUST)
        return trust, lost, not lost and belief > _FIT_FOR_TEMPLATE


def _center(box: np.ndarray) -> np.ndarray:
    return box[:2] + box[2:] / 2


def _resized(center: np.ndarray, box: np.ndarray, size: np.ndarray, rate: float) -> np.ndarray:
    size = box[2:] + rate * (size - box[2:])
    return np.concatenate([center - size / 2, size])
