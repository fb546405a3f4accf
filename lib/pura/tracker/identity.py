"""Telling the target from its look-alikes by memory and motion, where appearance cannot."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np

from pura.tracker.crops import center_of, overlap_of

_VELOCITY_RATE = 0.25  # the weight of a frame's movement in the velocity
_RATE_IN_MEETING = 0.3  # the weight of a box that may show the other object too
_SAME_OBJECT = 0.4  # the least overlap between a candidate and where an object is expected
_MEETING = 0.1  # the overlap from which two objects meet
_JUMP = 0.15  # the overlap with the target's last place under which a candidate has jumped
_DISTRACTOR_FRAMES = 30  # how long one is remembered without being seen
_LEAVING_FRAMES = 3  # a lost target has left if its motion would take it over an edge within so many frames
_SURE_VIEW_FRAMES = 5  # how often the copy of a sure frame is renewed


@dataclass(eq=False)
class Motion:
    """An object's box and its velocity, in pixels a frame."""

    box: np.ndarray
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(2))
    frames_unseen: int = 0

    @property
    def expected(self) -> np.ndarray:
        """Its box in the coming frame."""
        return self.box + [*self.velocity, 0, 0]

    def observe(self, box: np.ndarray) -> None:
        """It is seen here, one frame after `self.box`."""
        movement = center_of(box) - center_of(self.box)
        self.velocity = self.velocity + _VELOCITY_RATE * (movement - self.velocity)
        self.box = box
        self.frames_unseen = 0


class SureView(NamedTuple):
    """A frame in which the target was surely seen, and its box there."""

    image: np.ndarray
    box: np.ndarray


class Edge(NamedTuple):
    """One of the frame's four edges."""

    axis: int  # 0 for the left and the right one
    position: float
    outwards: int  # -1 or 1

    def distance_to(self, box: np.ndarray) -> float:
        """The pixels between this edge and a box's nearer side, which are negative if the box reaches over it."""
        half_size = box[2 + self.axis] / 2
        return self.outwards * (self.position - center_of(box)[self.axis]) - half_size

    def is_near(self, box: np.ndarray) -> bool:
        """Whether the box is within its own size of this edge."""
        return self.distance_to(box) < box[2 + self.axis]

    def is_crossed_by(self, motion: Motion) -> bool:
        """Whether an object is heading out over this edge, and has all but reached it."""
        speed = self.outwards * motion.velocity[self.axis]
        return speed > 0 and self.distance_to(motion.box) <= _LEAVING_FRAMES * speed


class Identity:
    """What one target knows of itself and of its rivals, which are other targets and distractors.

    A distractor is a look-alike that was in view together with the target, and so cannot be the target.
    """

    def __init__(self, image: np.ndarray, box: np.ndarray) -> None:
        self.motion = Motion(box)
        self.distractors: list[Motion] = []
        self.other_targets: Sequence[np.ndarray] = ()  # their expected boxes
        self.sure_view: SureView | None = SureView(image.copy(), box)
        self._sure_view_age = 0
        height, width = image.shape[:2]
        self._edges = Edge(0, 0, -1), Edge(0, width, 1), Edge(1, 0, -1), Edge(1, height, 1)
        self.exit: Edge | None = None  # where the target has left the frame, until it is found again

    @property
    def meets_a_target(self) -> bool:
        """Whether another target is expected to overlap this one."""
        return any(overlap_of(self.motion.expected, other) > _MEETING for other in self.other_targets)

    def has_jumped(self, box: np.ndarray) -> bool:
        """Whether a candidate lies neither where the target was, nor where it was heading."""
        return max(overlap_of(box, self.motion.box), overlap_of(box, self.motion.expected)) < _JUMP

    def belongs_to_rival(self, box: np.ndarray) -> bool:
        """Whether a rival's motion explains a candidate better than the target's. A distractor is then followed."""
        to_beat = max(overlap_of(box, self.motion.expected), _SAME_OBJECT)
        if any(overlap_of(box, other) > to_beat for other in self.other_targets):
            return True
        for distractor in self.distractors:
            if max(overlap_of(box, distractor.box), overlap_of(box, distractor.expected)) > to_beat:
                if distractor.frames_unseen:
                    distractor.observe(box)
                return True
        return False

    def add_distractor(self, box: np.ndarray) -> None:
        self.distractors.append(Motion(box))

    def see(self, image: np.ndarray, box: np.ndarray, is_sure: bool) -> None:
        """Ends a frame in which the target was found."""
        self.exit = None
        if self.has_jumped(box):
            self.motion = Motion(box)
        elif self.meets_a_target:
            is_sure = False
            expected = self.motion.expected
            self.motion.box = expected + _RATE_IN_MEETING * (box - expected)
        else:
            self.motion.observe(box)
        if is_sure and (self.sure_view is None or self._sure_view_age >= _SURE_VIEW_FRAMES):
            self.sure_view = SureView(image.copy(), box)  # the caller may reuse its array
            self._sure_view_age = 0
        self._end_frame()

    def pass_behind(self) -> None:
        """Ends a frame in which another target hides this one, which is taken to go on as before."""
        self.motion.box = self.motion.expected
        self._end_frame()

    def miss(self, box: np.ndarray) -> None:
        """Ends a frame in which the target was not found, and its box stays about here."""
        if self.exit is None:
            self.exit = next((edge for edge in self._edges if edge.is_crossed_by(self.motion)), None)
        self.motion = Motion(box)
        self._end_frame()

    def forget_places(self, box: np.ndarray) -> None:
        """The camera has jumped, so no earlier place means anything."""
        self.motion = Motion(box)
        self.distractors = []
        self.sure_view = None
        self.exit = None

    def _end_frame(self) -> None:
        self._sure_view_age += 1
        for distractor in self.distractors:
            distractor.frames_unseen += 1
        self.distractors = [kept for kept in self.distractors if kept.frames_unseen <= _DISTRACTOR_FRAMES]


def without_object(image: np.ndarray, box: np.ndarray, keep: np.ndarray | None = None) -> np.ndarray:
    """A copy of a frame in which a box is filled with the colour around it, except within the box `keep`."""
    inside = _pixels_of(box)
    margin = box[2:] / 2
    surroundings = image[_pixels_of(np.concatenate([box[:2] - margin, box[2:] + 2 * margin]))]
    hidden = image.copy()
    if surroundings.size:
        hidden[inside] = np.median(cv2.resize(surroundings, (8, 8), interpolation=cv2.INTER_NEAREST), (0, 1))
    if keep is not None:
        hidden[_pixels_of(keep)] = image[_pixels_of(keep)]
    return hidden


def _pixels_of(box: np.ndarray) -> tuple[slice, slice]:
    left, top = np.floor(box[:2]).clip(0).astype(int)
    right, bottom = np.ceil(box[:2] + box[2:]).clip(0).astype(int)
    return slice(top, bottom), slice(left, right)
