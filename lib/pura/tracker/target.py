"""One object in one sequence: its box, its templates' candidates, its search policy and its slot."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import cv2
import numpy as np
from numpy.typing import ArrayLike

from pura.config import Model, Test
from pura.data.images import channels_of
from pura.tracker.crops import Region, box_at, center_of
from pura.tracker.engine import Search, TemplateCrop
from pura.tracker.input_stage import InputStage
from pura.tracker.inputs import check_frame, checked_first_box
from pura.tracker.scheduler import Request, SetOnline, Slot, Start, Steps
from pura.tracker.search_policy import CautiousPolicy, Decision, SearchPolicy

_STREAMS = slice(0, 3), slice(3, 6)
_THIN, _WIDENED_TO = 9, 3  # length over width


@dataclass(frozen=True)
class Result:
    box: list[float]  # x, y, w, h
    confidence: float = 1
    lost: bool = False
    signals: Mapping[str, float] = field(default_factory=dict)  # what the adaptation has measured
    seconds: float = 0

    def as_dict(self) -> dict[str, Any]:
        return {"target_bbox": self.box, "confidence": self.confidence, "lost": self.lost}


class AnyTarget(Protocol):
    """Ours, or an outside tracker, which yields no requests."""

    @property
    def adapter(self) -> Any: ...

    @property
    def updates(self) -> int:
        """The frames since `start` on which the adaptation changed something."""

    def start(self, frame: np.ndarray, box: ArrayLike, resets: bool = True) -> Steps[Result]:
        """Without `resets`, the adaptation goes on from the sequence before."""

    def step(self, frame: np.ndarray) -> Steps[Result]: ...

    def expect(self, box: ArrayLike | None) -> None:
        """The camera has jumped. The target is about here in the next frame; without a box, anywhere at any size."""


@dataclass
class Candidate:
    """One stream's best view of the target since its online template last changed."""

    score: float = 0.0
    template: TemplateCrop | None = None


class Target:
    def __init__(self, slot: Slot, model: Model, test: Test) -> None:
        self.slot, self.model, self.test = slot, model, test
        self.signals: Mapping[str, float] = {}

    @property
    def adapter(self) -> Any:
        return self.slot.engine.adapter

    @property
    def updates(self) -> int:
        return max(self.slot.engine.updates(self.slot.index) - self.earlier_updates, self.stage.updates)

    def start(self, frame: np.ndarray, box: ArrayLike, resets: bool = True) -> Steps[Result]:
        self._begin_frame()
        check_frame(frame)
        self.box = checked_first_box(box, frame.shape[1], frame.shape[0])
        # A search region is sized by the box's area, so it would not hold a mast. That is tracked with a margin.
        self.widening = np.maximum(self.box[:1:-1] / self.box[2:] / _WIDENED_TO, 1)
        if not self.test.cautious or self.widening.max() * _WIDENED_TO < _THIN:
            self.widening = np.ones(2)
        self.box = self._widened(self.box, 1)
        self.frame_size, self.stage = frame.shape[1::-1], InputStage(self.slot.engine.input_stage)
        self.earlier_updates = 0 if resets else self.slot.engine.updates(self.slot.index)
        yield from self._take_templates(self.stage.start(frame, self.box), resets)
        return self._result(1, False)

    def step(self, frame: np.ndarray) -> Steps[Result]:
        self._begin_frame()
        check_frame(frame)
        if frame.shape[1::-1] != self.frame_size:
            frame = cv2.resize(frame, self.frame_size)
        image = self.stage(frame)
        self.frame_number += 1
        decision = yield from self._decide(image)
        if decision is None:
            return self._result(0, True)
        self.box = self._clipped(decision.box)
        yield from self._update_templates(image, decision.template_scores)
        if len(self.candidates) == 1 and decision.confidence > self.test.found_above and all(_lit_streams(image)):
            yield from self._take_templates(image, resets=False)  # the missing stream has come
        return self._result(decision.confidence, decision.lost)

    def expect(self, box: ArrayLike | None) -> None:
        if box is None:
            self.policy.search_all_scales()
        else:
            self.box = self._clipped(self._widened(np.array(box, float), 1))
            self.policy.move_to(self.box)

    def _take_templates(self, image: np.ndarray, resets: bool) -> Steps[None]:
        self.channels, self.frame_number = self._channels_in_use(image), 0
        self.candidates = [Candidate() for _ in range(6)[self.channels][::3]]
        policy = CautiousPolicy if self.test.cautious else SearchPolicy
        self.policy = policy(self.test, self.model, image, self.box, self.channels)
        region = Region.around(self.box, self.model.search_factor)
        search = self._crop(image, region, self.model.search_size, self.channels)
        yield from self._ask(Start(self.slot.index, self._template(image), search, resets))

    def _decide(self, image: np.ndarray) -> Steps[Decision | None]:
        """None if the network's answer is not finite."""
        streams, channels = tuple(range(len(self.candidates))), self.channels
        if len(streams) == 2 and self.slot.engine.takes_any_streams and sum(lit := _lit_streams(image)) == 1:
            streams, channels = (lit.index(True),), _STREAMS[lit.index(True)]
        looks, estimate = self.policy.decide(image, self.box), None
        while True:
            try:
                look = next(looks) if estimate is None else looks.send(estimate)
            except StopIteration as stop:
                scores = np.zeros(len(self.candidates))
                scores[list(streams)] = stop.value.template_scores
                return stop.value._replace(template_scores=scores)
            crop, is_first = self._crop(image, look.region, self.model.search_size, channels), estimate is None
            estimate = (yield from self._ask(Search(self.slot.index, crop, streams, look.window, is_first))).estimate
            if estimate is None or not estimate.is_finite:
                return None
            if is_first:
                self.signals = estimate.signals

    def _update_templates(self, image: np.ndarray, scores: np.ndarray) -> Steps[None]:
        for stream, candidate in enumerate(self.candidates):
            candidate.score *= self.test.score_decay
            if scores[stream] > max(self.test.update_threshold, candidate.score):
                candidate.score, candidate.template = scores[stream], self._template(image)
            if candidate.template and self.frame_number % self.test.update_interval == 0:
                yield from self._ask(SetOnline(self.slot.index, stream, candidate.template))
                self.candidates[stream] = Candidate()

    def _ask(self, work: Search | Start | SetOnline) -> Steps[Request]:
        """The time that other targets take meanwhile is not this one's."""
        request, asked = Request(self.slot.engine, work), time.perf_counter()
        yield [request]
        self.began += time.perf_counter() - asked - request.seconds
        if request.error:
            raise request.error
        return request

    def _begin_frame(self) -> None:
        self.began = time.perf_counter()
        self.signals = {}

    def _result(self, confidence: float, lost: bool) -> Result:
        signals = {**self.stage.signals(), **self.signals}
        return Result(self._widened(self.box, -1).tolist(), confidence, lost, signals, time.perf_counter() - self.began)

    def _channels_in_use(self, image: np.ndarray) -> slice:
        """A stream that is black in the first frame is taken to be missing."""
        if self.slot.engine.takes_any_streams:
            for blank, other in (_STREAMS[::-1], _STREAMS):
                if not image[..., blank].any():
                    return other
        return slice(0, 6)

    def _template(self, image: np.ndarray) -> TemplateCrop:
        region = Region.around(self.box, self.model.template_factor)
        return TemplateCrop(
            self._crop(image, region, self.model.template_size, self.channels), self.box[2:] / region.side
        )

    def _crop(self, image: np.ndarray, region: Region, size: int, channels: slice) -> np.ndarray:
        crop = (region.cut_smoothly if self.model.smooth_crops else region.cut)(image, size)
        return channels_of(crop, channels)

    def _widened(self, box: np.ndarray, power: int) -> np.ndarray:
        return box if self.widening.max() == 1 else box_at(center_of(box), box[2:] * self.widening**power)

    def _clipped(self, box: np.ndarray) -> np.ndarray:
        frame = np.array(self.frame_size, float)
        least = np.minimum(self.test.min_size, frame)
        start, stop = box[:2].clip(0, frame - least), (box[:2] + box[2:]).clip(least, frame)
        return np.concatenate([start, np.maximum(stop - start, least)])


def _lit_streams(image: np.ndarray) -> list[bool]:
    return [bool(image[::16, ::16, channels].any()) for channels in _STREAMS]
