"""One object in one sequence: its box, its next templates, its search policy and its slot."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import cv2
import numpy as np
from numpy.typing import ArrayLike

from pura.config import Model, Test
from pura.engine.requests import DecidedFrame, Search, SetOnline, Start, TemplateCrop
from pura.engine.scheduler import Request, Slot, Steps, Work
from pura.media.images import channels_of
from pura.tracker.adaptation import adaptation_of
from pura.tracker.crops import Region, box_at, center_of, painted_over
from pura.tracker.inputs import check_frame, checked_first_box
from pura.tracker.long_term import LongTermPolicy
from pura.tracker.motion import Motion
from pura.tracker.search_policy import Decision, SearchPolicy
from pura.tracker.smoothing import CornerSmoother

_CHANNELS = {"visible": slice(0, 3), "thermal": slice(3, 6)}
_THIN, _WIDENED_TO = 9, 3  # length over width


@dataclass(frozen=True)
class Result:
    """A target in one frame."""

    box: list[float]  # x, y, w, h
    confidence: float = 1
    lost: bool = False
    signals: Mapping[str, float] = field(default_factory=dict)  # what the method has measured
    seconds: float = 0

    def as_dict(self) -> dict[str, Any]:
        return {"target_bbox": self.box, "confidence": self.confidence, "lost": self.lost}


class AnyTarget(Protocol):
    """A target of one of our trackers, or of an external one, which yields no requests."""

    @property
    def adapter(self) -> Any: ...

    @property
    def updates(self) -> int:
        """The frames since `start` on which the method changed something."""

    def start(self, frame: np.ndarray, box: ArrayLike, resets: bool = True) -> Steps[Result]:
        """Begins a sequence at an H × W × 6 frame. Without `resets`, the adapter goes on from the sequence before."""

    def step(self, frame: np.ndarray) -> Steps[Result]:
        """Finds the target in the next frame."""

    @property
    def motion(self) -> Motion | None:
        """Where it is and where it is heading, if it can tell."""

    def avoid(self, others: Sequence[Motion]) -> None:
        """Is told of the other objects in its scene, before the next frame."""

    def expect(self, box: ArrayLike | None) -> None:
        """The camera has jumped. The target is about here in the next frame; without a box, anywhere at any size."""


@dataclass
class NextTemplate:
    """One stream's best view of the target since its online template last changed."""

    score: float = 0.0
    template: TemplateCrop | None = None


class Target:
    """Follows one object with one of our networks. It yields requests, and never calls the network itself."""

    def __init__(self, slot: Slot, model: Model, test: Test) -> None:
        self.slot, self.model, self.test = slot, model, test
        self.preprocessor = slot.engine.new_preprocessor()
        self.earlier_updates = 0
        self.signals: Mapping[str, float] = {}

    @property
    def adapter(self) -> Any:
        return adaptation_of(self.preprocessor, self.slot.engine.adapter)

    @property
    def updates(self) -> int:
        adapted = self.slot.engine.updates(self.slot.index) - self.earlier_updates
        return max(adapted, self.preprocessor.updates)

    @property
    def motion(self) -> Motion | None:
        return self.policy.motion

    def avoid(self, others: Sequence[Motion]) -> None:
        self.policy.avoid(others)

    def start(self, frame: np.ndarray, box: ArrayLike, resets: bool = True) -> Steps[Result]:
        self._begin_frame()
        check_frame(frame)
        height, width = frame.shape[:2]
        first_box = checked_first_box(box, width, height)
        self.frame_size = width, height
        self.frame_number = 0
        self.smoother = CornerSmoother(self.test.smooth_below)
        self.widening = _widening_for(first_box) if self.test.cautious else np.ones(2)
        self.box = _scaled(first_box, self.widening)
        self.earlier_updates = 0 if resets else self.slot.engine.updates(self.slot.index)
        image = self.preprocessor.first_frame(frame, self.box)
        yield from self._take_templates(image, resets)
        return self._result(confidence=1, lost=False)

    def step(self, frame: np.ndarray) -> Steps[Result]:
        self._begin_frame()
        check_frame(frame)
        height, width = frame.shape[:2]
        if (width, height) != self.frame_size:
            frame = cv2.resize(frame, self.frame_size)
        image = self.preprocessor.next_frame(frame)
        self.frame_number += 1
        streams = self._streams_to_search(image)
        decision = yield from self._decide(image, streams)
        if decision is None:
            return self._result(confidence=0, lost=True)

        chosen = decision.chosen
        self.box = self.smoother(self._clipped(decision.box), chosen.confidence)
        self.preprocessor.follow(self.box)
        if decision.was_searched and chosen.estimate.forward_pass is not None:
            box = _within(chosen.region, self.box)
            report = DecidedFrame(
                self.slot.index, self.frame_number, box, chosen.confidence, chosen.estimate.forward_pass
            )
            yield from self._ask(report)
        template_scores = np.zeros(len(self.modalities))
        if decision.was_searched and not decision.lost:
            template_scores[list(streams)] = chosen.estimate.scores
        yield from self._update_templates(image, template_scores)
        lacks_a_stream = len(self.modalities) == 1 or self.repeated
        if lacks_a_stream and chosen.confidence > self.test.found_above and all(_lit_streams(image)):
            yield from self._take_templates(image, resets=False)  # the missing stream has come
        return self._result(chosen.confidence, decision.lost)

    def expect(self, box: ArrayLike | None) -> None:
        if box is None:
            self.policy.search_all_scales()
        else:
            self.box = self._clipped(_scaled(np.array(box, float), self.widening))
            self.policy.move_to(self.box)

    def _take_templates(self, image: np.ndarray, resets: bool) -> Steps[None]:
        present = _modalities_in(image)
        self.modalities = present if self.slot.engine.takes_any_streams else tuple(_CHANNELS)
        fills_in = self.test.repeat_lone_stream and len(present) < len(self.modalities)
        self.repeated = present[0] if fills_in else None
        self.channels = _channels_of(self.modalities)
        self.templates_taken_at = self.frame_number
        self.next_templates = [NextTemplate() for _ in self.modalities]
        policy = LongTermPolicy if self.test.cautious else SearchPolicy
        self.policy = policy(self.test, self.model, image, self.box, self.channels)
        region = Region.around(self.box, self.model.search_factor)
        search = self._crop(image, region, self.model.search_size, self.channels)
        box = _within(region, self.box)
        yield from self._ask(Start(self.slot.index, self._template(image), search, box, self.modalities, resets))

    def _streams_to_search(self, image: np.ndarray) -> tuple[int, ...]:
        """All of the target's streams, except one of two that has gone black."""
        if len(self.modalities) == 2 and self.slot.engine.takes_any_streams:
            lit = _lit_streams(image)
            if sum(lit) == 1:
                return (lit.index(True),)
        return tuple(range(len(self.modalities)))

    def _decide(self, image: np.ndarray, streams: tuple[int, ...]) -> Steps[Decision | None]:
        """Runs the searches that the policy asks for. Returns None if the network's answer is not finite."""
        channels = _channels_of(tuple(self.modalities[stream] for stream in streams))
        deciding = self.policy.decide(image, self.box)
        answer: Any = None
        while True:
            try:
                area = deciding.send(answer)
            except StopIteration as stop:
                return stop.value
            is_first = answer is None
            searched = image if area.image is None else area.image
            crop = self._crop(searched, area.region, self.model.search_size, channels)
            if area.hidden is not None and area.kept is not None:
                hidden, kept = (area.region.relative(box) * len(crop) for box in (area.hidden, area.kept))
                crop = painted_over(crop, hidden, kept)
            request = yield from self._ask(Search(self.slot.index, crop, streams, area.window, adapts=is_first))
            if request.estimate is None or not request.estimate.is_finite:
                return None
            if is_first:
                self.signals = request.estimate.signals
            answer = request.estimate

    def _update_templates(self, image: np.ndarray, scores: np.ndarray) -> Steps[None]:
        is_due = (self.frame_number - self.templates_taken_at) % self.test.update_interval == 0
        if self.test.update_from == "latest" and not is_due:
            return
        for stream, best in enumerate(self.next_templates):
            best.score *= self.test.score_decay
            if scores[stream] > max(self.test.update_threshold, best.score):
                best.score = scores[stream]
                best.template = self._template(image)
            if best.template and is_due:
                yield from self._ask(SetOnline(self.slot.index, stream, best.template))
                self.next_templates[stream] = NextTemplate()

    def _ask(self, work: Work) -> Steps[Request]:
        """Waits for the engine. The time that other targets take meanwhile does not count as this one's."""
        request = Request(self.slot.engine, work)
        asked = time.perf_counter()
        yield [request]
        self.began += time.perf_counter() - asked - request.seconds
        if request.error:
            raise request.error
        return request

    def _begin_frame(self) -> None:
        self.began = time.perf_counter()
        self.signals = {}

    def _result(self, confidence: float, lost: bool) -> Result:
        box = _scaled(self.box, 1 / self.widening).tolist()
        signals = {**self.preprocessor.signals(), **self.signals}
        return Result(box, confidence, lost, signals, time.perf_counter() - self.began)

    def _template(self, image: np.ndarray) -> TemplateCrop:
        region = Region.around(self.box, self.model.template_factor)
        pixels = self._crop(image, region, self.model.template_size, self.channels)
        return TemplateCrop(pixels, self.box[2:] / region.side)

    def _crop(self, image: np.ndarray, region: Region, size: int, channels: slice) -> np.ndarray:
        crop = region.cut_for(self.model, image, size)
        if self.repeated:
            return np.tile(crop[..., _CHANNELS[self.repeated]], 2)
        return channels_of(crop, channels)

    def _clipped(self, box: np.ndarray) -> np.ndarray:
        """The box within the frame, and at least `test.min_size` wide and high."""
        frame = np.array(self.frame_size, float)
        least = np.minimum(self.test.min_size, frame)
        start = box[:2].clip(0, frame - least)
        stop = (box[:2] + box[2:]).clip(least, frame)
        return np.concatenate([start, np.maximum(stop - start, least)])


def _widening_for(box: np.ndarray) -> np.ndarray:
    """Factors for a box's width and height. A search region is sized by the box's area, so a mast needs a margin."""
    w, h = box[2:]
    if max(w / h, h / w) < _THIN:
        return np.ones(2)
    return np.maximum(np.array([h / w, w / h]) / _WIDENED_TO, 1)


def _scaled(box: np.ndarray, factors: np.ndarray) -> np.ndarray:
    return box if (factors == 1).all() else box_at(center_of(box), box[2:] * factors)


def _within(region: Region, box: np.ndarray) -> np.ndarray:
    """A box in the frame as cx, cy, w, h, in fractions of the region."""
    relative = region.relative(box)
    return np.concatenate([center_of(relative), relative[2:]])


def _modalities_in(image: np.ndarray) -> tuple[str, ...]:
    """A stream that is black in the first frame is taken to be missing."""
    if not image[..., _CHANNELS["thermal"]].any():
        return ("visible",)
    if not image[..., _CHANNELS["visible"]].any():
        return ("thermal",)
    return "visible", "thermal"


def _channels_of(modalities: tuple[str, ...]) -> slice:
    return slice(_CHANNELS[modalities[0]].start, _CHANNELS[modalities[-1]].stop)


def _lit_streams(image: np.ndarray) -> list[bool]:
    return [bool(image[::16, ::16, channels].any()) for channels in _CHANNELS.values()]
