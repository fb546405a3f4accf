"""The long-term policy: one model of where the target and its rivals are, and of whether it is seen.

A candidate's confidence is the probability that it is the target. Its odds are the network's, times a prior from
the target's motion. A rival, which is another target or a known look-alike, takes its share by its own motion.
"""

import math
from collections.abc import Generator, Sequence

import numpy as np

from pura.config import Model, Test
from pura.engine.requests import Estimate
from pura.tracker.camera_motion import CameraMotion, CameraStep
from pura.tracker.crops import Region, box_at, center_of, extent_of, overlap_of
from pura.tracker.flow import Flow
from pura.tracker.keyframe import Keyframe
from pura.tracker.motion import BOX_ERROR, Motion
from pura.tracker.presence import Presence
from pura.tracker.redetection import Redetection
from pura.tracker.rivals import LookAlike, Rivals
from pura.tracker.search_policy import Candidate, Decision, SearchArea, Searching, SearchPolicy

_ANYWHERE = 0.18  # the prior of a candidate far from the prediction, where one right on it has 1
_CLEAR_SHARE = 0.8  # a candidate moves an object's state only if rivals leave it this much
_AGREES = 0.95  # the nearness of a candidate that agrees with the flow
_KEYFRAME_AGE = 5  # frames, after which a sure view replaces it
_FRAMES_BY_FLOW_ALONE = 8  # the longest that the flow carries a target that the network does not see
_LEAVING_FRAMES = 4  # a lost target has left if its motion takes it out of the frame within so many
_ZOOMS = 1, 2, 1 / 2, 4, 1 / 4
_FRAMES_AT_ALL_ZOOMS = 30


class LongTermPolicy(SearchPolicy):
    """Searches where the target's motion leads, and while it is unsure, elsewhere too."""

    def __init__(self, test: Test, model: Model, image: np.ndarray, box: np.ndarray, channels: slice) -> None:
        super().__init__(test, model, image, box, channels)
        self.channels = channels
        self.target_pixels = model.search_size / model.search_factor
        self.frame = np.array([0, 0, *image.shape[1::-1]], float)
        self.camera = CameraMotion(image, channels)
        self.state = Motion(box)
        self.last_box = box
        self.flow: Flow | None = Flow(image, box, channels)
        self.redetection = Redetection(image, box, channels, model.search_factor)
        self.keyframe: Keyframe | None = Keyframe(image, box, self.target_pixels)
        self.rivals = Rivals()
        self.presence = Presence()
        self.is_told_of_jump = False
        self.frames_at_all_zooms = 0
        self.is_carried = False  # whether flow or a rival accounts for its motion in this frame
        self.is_held = True  # whether the flow has followed it without a break since it was surely seen
        self.trusted: Candidate | None = None  # the last search's, if it was sure and agreed with the flow
        self.frames_by_flow = 0
        self.frames_unseen = 0

    @property
    def motion(self) -> Motion | None:
        return None if self.presence.is_away else self.state

    def avoid(self, others: Sequence[Motion]) -> None:
        self.rivals.targets = others if self.test.identity else ()

    def move_to(self, box: np.ndarray) -> None:
        self._forget_places(box)
        self.redetection.move_to(box)
        self.is_told_of_jump = True

    def search_all_scales(self) -> None:
        self.frames_at_all_zooms = _FRAMES_AT_ALL_ZOOMS

    def decide(self, image: np.ndarray, box: np.ndarray) -> Generator[SearchArea, Estimate, Decision]:
        self.last_box = box
        has_flow = self._predict(image)
        self.is_held &= has_flow
        if has_flow and self.trusted and self.frames_by_flow < self.test.flow_frames:
            self.frames_by_flow += 1
            self._keep_flow_of(image, self.state.box)
            return Decision(self.state.box, self.trusted, lost=False, was_searched=False)
        self.frames_by_flow = 0
        best = yield from self._search_nearby()
        best = yield from self._search_elsewhere(image, best)
        is_lost = best.confidence < self.test.lost_below
        agrees_with_flow = has_flow and self.state.nearness(best.box) > _AGREES
        self.trusted = best if agrees_with_flow and best.confidence > self.test.found_above else None
        decided = self._miss(best) if is_lost else self._see(image, best)
        self.frames_unseen = self.frames_unseen + 1 if is_lost else 0
        # Once the flow of an unseen target breaks off, the pixels in its box are no longer its own.
        if not is_lost or (has_flow and self.frames_unseen < _FRAMES_BY_FLOW_ALONE):
            self._keep_flow_of(image, decided)
        else:
            self.flow = None
        return Decision(decided, best, is_lost)

    def _keep_flow_of(self, image: np.ndarray, box: np.ndarray) -> None:
        self.flow = Flow(image, box, self.channels) if overlap_of(box, self.frame) else None

    def _predict(self, image: np.ndarray) -> bool:
        """Moves every state into this frame. Returns whether the target's flow could be measured."""
        camera = self.camera.step(image)
        if self.is_told_of_jump or not self.test.camera_motion:
            camera = CameraStep(np.zeros(2))
        self.is_told_of_jump = False
        if camera.is_cut:
            self._forget_places(self.state.box)
        if self.test.identity and (camera.is_cut or self.presence.is_in_other_scene):
            self.presence.note_scene(camera.is_cut, self.camera.shows_known_scene())
        if self.keyframe:
            self.keyframe.move_with(camera)
        self.rivals.predict(camera)
        # Where two objects meet, the pixels in the box may be the other one's.
        meets_rival = self.rivals.touch(self.state.box)
        flow = self.flow.shift_in(image) if self.flow and camera.zoom == 1 and not meets_rival else None
        self.is_carried = meets_rival or flow is not None
        self.state = self.state.predicted(camera, flow)
        if not self.is_carried:
            self.state.jolt()
        return flow is not None

    def _search_nearby(self) -> Searching:
        """Searches at the prediction. If that is unsure and far from the last box, it searches there too."""
        place = self._in_frame(self.state.box)
        best = yield from self._weighed_search(place, self.test.window)
        if best.appearance > self.test.hold_below and self._share_of(best) < 0.5:
            # The rival may only have outshone the target.
            uncovered = yield from self._weighed_search(place, self.test.window, hidden=best.box)
            best = max(best, uncovered, key=_confidence)
        moved = np.linalg.norm(center_of(place) - center_of(self.last_box))
        has_moved = moved > self.test.camera_motion * extent_of(place)
        if best.confidence < self.test.found_above and self.test.camera_motion and has_moved:
            unmoved = yield from self._weighed_search(self.last_box, self.test.window)
            best = max(best, unmoved, key=_confidence)
        return best

    def _search_elsewhere(self, image: np.ndarray, best: Candidate) -> Searching:
        """Returns `best`, or a better candidate from far away that a second, centred search has confirmed."""
        for place in self._other_places(image, best):
            candidate = yield from self._search(place, window=0)
            if candidate.appearance > self.test.lost_below and self._assign(candidate) > 0.5:
                centered = yield from self._weighed_search(candidate.box, window=1)
                if centered.confidence > max(self.test.lost_below, best.confidence):
                    best = centered
        return best

    def _other_places(self, image: np.ndarray, best: Candidate) -> list[np.ndarray]:
        """Where else to search in this frame."""
        if not self.test.redetect or self.rivals.targets_touch(self.state.box):
            return []
        if self.frames_at_all_zooms:
            self.frames_at_all_zooms -= 1
            return [self.redetection.likeliest_place(image, zoom) for zoom in _ZOOMS]
        is_missing = best.confidence < self.test.lost_below and not self.is_held
        return [self.redetection.next_place(image)] if is_missing else []

    def _weighed_search(self, place: np.ndarray, window: float, hidden: np.ndarray | None = None) -> Searching:
        """A search whose candidate has the probability of being the target as its confidence."""
        candidate = yield from self._search(place, window, hidden=hidden)
        nearness = self._nearness(candidate.box)
        has_jumped = nearness < _ANYWHERE and candidate.appearance > self.test.hold_below
        has_returned = self.frames_unseen > 0 and candidate.appearance > self.test.lost_below
        if (has_jumped or has_returned) and self._share_of(candidate) > 0.5:
            yield from self._look_in_keyframe(candidate)
        prior = min(_ANYWHERE + (1 - _ANYWHERE) * nearness, self.presence.prior)
        if nearness < _ANYWHERE and self.frames_at_all_zooms:
            prior = self.presence.prior
        weight = prior * candidate.appearance
        probability = weight / (weight + 1 - candidate.appearance)
        return candidate._replace(confidence=probability * self._assign(candidate))

    def _nearness(self, box: np.ndarray) -> float:
        """How well a box fits the target's motion. Without flow, the target may also have stopped short."""
        nearness = self.state.nearness(box)
        return nearness if self.is_carried else max(nearness, self.state.nearness(box, self.last_box))

    def _look_in_keyframe(self, candidate: Candidate) -> Generator[SearchArea, Estimate, None]:
        """Notes a candidate as a look-alike, if one already stood nearby while the target was seen elsewhere."""
        if self.keyframe is None or not self.test.identity:
            return
        for place in self.keyframe.places_of(candidate.box):
            earlier = yield from self._search(place, self.test.window, image=self.keyframe.picture)
            look_alike = LookAlike(Motion(candidate.box), earlier.appearance)
            if self.keyframe.shows_look_alike(earlier.box, place) and look_alike.could_be(candidate):
                self.rivals.look_alikes.append(look_alike)
                return

    def _assign(self, candidate: Candidate) -> float:
        """Returns the target's share of a candidate. A rival that clearly has the larger share follows it."""
        share = self._share_of(candidate)
        if share < 1 - _CLEAR_SHARE and candidate.appearance > self.test.hold_below:
            self.rivals.observe(candidate)
        return share

    def _share_of(self, candidate: Candidate) -> float:
        """The probability that the object in a candidate's box is the target, and none of its rivals."""
        own = self.state.likelihood(candidate.box) + _ANYWHERE
        return own / (own + self.rivals.likelihood(candidate))

    def _see(self, image: np.ndarray, found: Candidate) -> np.ndarray:
        """Ends a frame in which the target was found, and returns its box."""
        box = self._moved(self.state.box, found.box, self.test.size_rate * found.appearance)
        if self._nearness(found.box) < _ANYWHERE:
            box = found.box if self.frames_at_all_zooms else box
            self.state = Motion(box)
        elif self._share_of(found) > _CLEAR_SHARE:
            self.state.observe(found.box)
            self.state.box = box
        self.presence.note_found()
        if found.confidence > self.test.found_above:
            self.is_held = True
            self.redetection.move_to(box)
            if not self.presence.is_in_other_scene:
                self.camera.remember_scene()
            self.frames_at_all_zooms = 0
            if self.keyframe is None or self.keyframe.age >= _KEYFRAME_AGE:
                others = [target.box for target in self.rivals.targets]
                self.keyframe = Keyframe(image, box, self.target_pixels, others)
                self.redetection.remember(image, box)
        return box

    def _miss(self, best: Candidate) -> np.ndarray:
        """Ends a frame in which the target was not found, and returns the best guess at its box."""
        state = self.state
        if best.appearance > self.test.hold_below and self._share_of(best) > _CLEAR_SHARE:
            state.observe(best.box, BOX_ERROR / best.appearance)
            resized = box_at(center_of(state.box), best.box[2:])
            state.box = self._moved(state.box, resized, self.test.size_rate * best.appearance)
        if not self.is_carried:
            state.slow_down()
        ahead = box_at(center_of(state.box) + _LEAVING_FRAMES * state.velocity, state.box[2:] / 2)
        has_left = not overlap_of(ahead, self.frame)
        self.presence.note_missed(has_left and self.test.identity)
        if has_left:
            state.box = self._in_frame(state.box)
            state.velocity = np.zeros(2)
        return state.box

    def _forget_places(self, box: np.ndarray) -> None:
        """After a jump of the camera, no earlier place means anything."""
        self.state = Motion(box)
        self.flow = None
        self.keyframe = None
        self.rivals = Rivals()

    def _in_frame(self, box: np.ndarray) -> np.ndarray:
        """The nearest box of this size whose centre lies in the frame."""
        return box_at(center_of(box).clip(0, self.frame[2:]), box[2:])

    def _search(
        self, box: np.ndarray, window: float, image: np.ndarray | None = None, hidden: np.ndarray | None = None
    ) -> Searching:
        region = Region.around(box, self.search_factor)
        estimate = yield SearchArea(region, window, image, hidden, kept=self.state.box)
        center, size = estimate.box.reshape(2, 2) * region.side
        midpoint, slope = self.test.calibration
        appearance = (1 + math.tanh(slope * (estimate.confidence - midpoint) / 2)) / 2
        return Candidate(box_at(center + [region.left, region.top], size), appearance, appearance, region, estimate)


def _confidence(candidate: Candidate) -> float:
    return candidate.confidence
