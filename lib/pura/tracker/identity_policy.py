"""The long-term policy with a memory of who is who."""

from collections.abc import Generator, Sequence

import numpy as np

from pura.config import Model, Test
from pura.tracker.crops import center_of, extent_of, overlap_of
from pura.tracker.engine import Estimate
from pura.tracker.identity import Identity, without_object
from pura.tracker.search_policy import Candidate, CautiousPolicy, Decision, SearchArea, Searching

_AS_SURE = 0.7  # a look-alike in an earlier frame has at least this fraction of the candidate's confidence
_UNPROVEN_CONFIDENCE = 0.4  # of a box that is followed but not claimed: behind another target, or after an exit
_DOUBT_AFTER_CUT = 4  # the power to which the confidence is raised in another scene
_FRAMES_TO_SETTLE = 5  # in a row with the target claimed, which end that doubt
_SURE_FAR_FROM_EXIT = 0.92  # the confidence that a candidate needs away from the edge where the target left


class IdentityPolicy(CautiousPolicy):
    """Refuses a candidate that is another target, or was in view beside this one. Cuts and exits raise the bar."""

    def __init__(self, test: Test, model: Model, image: np.ndarray, box: np.ndarray, channels: slice) -> None:
        super().__init__(test, model, image, box, channels)
        self.identity = Identity(image, box)
        self.is_lost = False
        self.is_hidden = False
        self.frames_in_doubt = 0  # after a cut
        self.scene = self.camera.now  # a thumbnail from before that cut
        self.first_scene = self.camera.now  # where the target was shown to the tracker

    @property
    def expected_box(self) -> np.ndarray | None:
        return None if self.is_lost else self.identity.motion.expected

    def avoid(self, boxes: Sequence[np.ndarray]) -> None:
        self.identity.other_targets = boxes

    def move_to(self, box: np.ndarray) -> None:
        super().move_to(box)
        self.identity.forget_places(box)

    def search_all_scales(self) -> None:
        super().search_all_scales()
        self.identity.forget_places(self.identity.motion.box)

    def decide(self, image: np.ndarray, box: np.ndarray) -> Generator[SearchArea, Estimate, Decision]:
        decision = yield from super().decide(image, box)
        if decision.lost and self.is_hidden:
            self.identity.pass_behind()
            predicted = decision.chosen._replace(confidence=_UNPROVEN_CONFIDENCE)
            return Decision(self.identity.motion.box, predicted, lost=True)
        self.is_lost = decision.lost
        if decision.lost:
            self.identity.miss(decision.box)
        else:
            self.identity.see(image, decision.box, is_sure=decision.chosen.confidence > self.test.found_above)
        if self.frames_in_doubt:
            self.frames_in_doubt = _FRAMES_TO_SETTLE if decision.lost else self.frames_in_doubt - 1
        return decision

    def _search_nearby(self, image: np.ndarray, box: np.ndarray) -> Searching:
        identity = self.identity
        meets_a_target = identity.meets_a_target and not self.is_lost
        place = identity.motion.expected if meets_a_target else box
        candidate = yield from self._search(place, self.test.window)
        if not self.frames_in_doubt and self.camera.is_cut():
            self.frames_in_doubt = _FRAMES_TO_SETTLE
            self.scene = self.camera.before
        if self.frames_in_doubt:
            identity.exit = None  # a target that a cut has hidden may come back anywhere
        is_another = yield from self._is_another_object(candidate)
        self.is_hidden = meets_a_target
        if is_another and not meets_a_target:
            # The look-alike may only have outshone the target.
            uncovered = without_object(image, candidate.box, keep=identity.motion.expected)
            candidate = yield from self._search(place, self.test.window, uncovered)
            is_another = yield from self._is_another_object(candidate)
        return self._weighed(candidate, is_another)

    def _search_after_camera(self, moved_box: np.ndarray) -> Searching:
        candidate = yield from super()._search_after_camera(moved_box)
        return self._weighed(candidate, self.identity.belongs_to_rival(candidate.box))

    def _verify(self, candidate: Candidate) -> Searching:
        if self.identity.belongs_to_rival(candidate.box):
            return self._weighed(candidate, is_another=True)
        verified = yield from super()._verify(candidate)
        is_another = yield from self._is_another_object(verified)
        return self._weighed(verified, is_another)

    def _other_places(self, image: np.ndarray, confidence: float) -> list[np.ndarray]:
        return [] if self.is_hidden else super()._other_places(image, confidence)

    def _is_another_object(self, candidate: Candidate) -> Generator[SearchArea, Estimate, bool]:
        """Whether a candidate is a known rival, or has jumped to where a look-alike stood beside the target."""
        identity = self.identity
        if candidate.confidence <= self.test.hold_below:
            return False
        if identity.belongs_to_rival(candidate.box):
            return True
        if identity.sure_view is None or not identity.has_jumped(candidate.box):
            return False
        earlier_image, earlier_box = identity.sure_view
        if overlap_of(candidate.box, earlier_box) > 0:
            return False
        earlier = yield from self._search(candidate.box, 1, without_object(earlier_image, earlier_box))
        distance = np.linalg.norm(center_of(earlier.box) - center_of(candidate.box))
        was_there = distance < extent_of(candidate.box) and overlap_of(earlier.box, earlier_box) == 0
        if not (was_there and earlier.confidence > _AS_SURE * candidate.confidence):
            return False
        identity.add_distractor(candidate.box)
        return True

    def _weighed(self, candidate: Candidate, is_another: bool) -> Candidate:
        """The candidate, with the confidence that it is this very target."""
        if is_another:
            return candidate._replace(confidence=0)
        if self._is_too_weak_after_exit(candidate):
            # It may be the target after all, so the box still follows it.
            return candidate._replace(confidence=min(candidate.confidence, _UNPROVEN_CONFIDENCE))
        if self.frames_in_doubt and not self._shows_known_scene():
            return candidate._replace(confidence=candidate.confidence**_DOUBT_AFTER_CUT)
        return candidate

    def _shows_known_scene(self) -> bool:
        """Whether the frame has the colours of the scene before the cut, or of the first frame."""
        return self.camera.shares_colors(self.scene) or self.camera.shares_colors(self.first_scene)

    def _is_too_weak_after_exit(self, candidate: Candidate) -> bool:
        """A target that has left the frame must be surely seen again, and more surely away from that edge."""
        edge = self.identity.exit
        if edge is None:
            return False
        needed = self.test.found_above if edge.is_near(candidate.box) else _SURE_FAR_FROM_EXIT
        return candidate.confidence < needed
