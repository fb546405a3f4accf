"""The tracking loop, with pytracking's `initialize` and `track`."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import cv2
import numpy as np

from pura.config import Model, Test
from pura.errors import PuraError
from pura.tracker.crops import Region
from pura.tracker.engine import Engine, Estimate
from pura.tracker.inputs import check_frame, checked_first_box
from pura.tracker.search_policy import CautiousPolicy, SearchPolicy


class AnyTracker(Protocol):
    def initialize(self, image: np.ndarray, info: dict[str, Any], /) -> Any: ...
    def track(self, image: np.ndarray, /) -> Mapping[str, Any]: ...


def signals_of(tracker: AnyTracker) -> dict[str, float]:
    """What its adaptation has measured of the latest frame."""
    adapter = getattr(tracker, "adapter", None)
    return adapter.signals() if hasattr(adapter, "signals") else {}  # type: ignore[union-attr]


@dataclass
class Candidate:
    """One modality's best view of the target since its online template last changed."""

    score: float = 0.0
    template: tuple[np.ndarray, np.ndarray] | None = None


class Tracker:
    def __init__(self, engine: Engine, model: Model, test: Test) -> None:
        self.engine, self.model, self.test = engine, model, test
        self.candidates: list[Candidate] = []

    @property
    def adapter(self) -> Any:
        """An exported tracker's lies inside its engine."""
        return getattr(self.engine, "adapter", self.engine)

    @property
    def updates(self) -> int:
        """The frames of this sequence on which the adaptation changed something."""
        return self.engine.updates

    def initialize(self, image: np.ndarray, info: Mapping[str, Any]) -> None:
        """Begin a sequence. `image` is H × W × 6 in uint8, and `info["init_bbox"]` is x, y, w, h."""
        check_frame(image)
        self.box = checked_first_box(info.get("init_bbox", ()), image.shape[1], image.shape[0])
        self.channels, self.frame_size = self._channels_in_use(image), image.shape[1::-1]
        self.engine.start(*self._template(image), self.first_search(image))
        self.candidates = [Candidate() for _ in range(6)[self.channels][::3]]
        policy = CautiousPolicy if self.test.cautious else SearchPolicy
        self.policy = policy(self.test, self.model, image, self.box, self.channels)
        self.frame_number = 0

    def track(self, image: np.ndarray, info: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """The next frame's `target_bbox` (x, y, w, h), its `confidence` from 0 to 1, and whether it seems `lost`."""
        if not self.candidates:
            raise PuraError("call initialize(frame, {'init_bbox': [x, y, w, h]}) before track")
        check_frame(image)
        # Without its visible image, a joined frame has the thermal one's size.
        if image.shape[1::-1] != self.frame_size and (self.channels.start or not image[..., :3].any()):
            image = cv2.resize(image, self.frame_size)
        return self.follow(image)

    def first_search(self, image: np.ndarray) -> np.ndarray:
        """The crop at which every search policy looks first."""
        return self._search(image, Region.around(self.box, self.model.search_factor))

    def follow(self, image: np.ndarray, first_estimate: Estimate | None = None) -> dict[str, Any]:
        """`track`, where the network's answer on the first search may be known already."""
        self.frame_number += 1
        try:
            known = [first_estimate] if first_estimate else []
            decision = self.policy.decide(image, self.box, functools.partial(self._look, image, known))
        except FloatingPointError:
            return {"target_bbox": self.box.tolist(), "confidence": 0.0, "lost": True}
        self.box = self._clipped(decision.box, image)
        self._update_templates(image, decision.template_scores)
        if len(self.candidates) == 1 and decision.confidence > self.test.found_above and self._has_both_streams(image):
            self.initialize(image, {"init_bbox": self.box})  # the missing stream has come, and needs a template
        return {"target_bbox": self.box.tolist(), "confidence": decision.confidence, "lost": decision.lost}

    def _has_both_streams(self, image: np.ndarray) -> bool:
        return bool(image[::16, ::16, 3:].any() and image[::16, ::16, :3].any())

    def _channels_in_use(self, image: np.ndarray) -> slice:
        """A stream that is black in the first frame is taken to be missing."""
        if self.engine.takes_any_streams:
            for blank, other in ((slice(3, 6), slice(0, 3)), (slice(0, 3), slice(3, 6))):
                if not image[..., blank].any():
                    return other
        return slice(0, 6)

    def _look(self, image: np.ndarray, known: list[Estimate], region: Region, window: float) -> Estimate:
        estimate = known.pop() if known else self.engine.locate(self._search(image, region), window)
        if not np.isfinite([*estimate.box, estimate.peak, *estimate.scores]).all():
            raise FloatingPointError
        return estimate

    def _search(self, image: np.ndarray, region: Region) -> np.ndarray:
        return self._crop(image, region, self.model.search_size)

    def _crop(self, image: np.ndarray, region: Region, size: int) -> np.ndarray:
        crop = (region.cut_smoothly if self.model.smooth_crops else region.cut)(image, size)
        return np.ascontiguousarray(crop[..., self.channels])

    def _clipped(self, box: np.ndarray, image: np.ndarray) -> np.ndarray:
        frame = np.array(image.shape[1::-1], float)
        least = np.minimum(self.test.min_size, frame)
        start, stop = box[:2].clip(0, frame - least), (box[:2] + box[2:]).clip(least, frame)
        return np.concatenate([start, np.maximum(stop - start, least)])

    def _update_templates(self, image: np.ndarray, scores: np.ndarray) -> None:
        for modality, candidate in enumerate(self.candidates):
            candidate.score *= self.test.score_decay
            if scores[modality] > max(self.test.update_threshold, candidate.score):
                candidate.score, candidate.template = scores[modality], self._template(image)
            if candidate.template and self.frame_number % self.test.update_interval == 0:
                self.engine.set_online(modality, *candidate.template)
                self.candidates[modality] = Candidate()

    def _template(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        region = Region.around(self.box, self.model.template_factor)
        return self._crop(image, region, self.model.template_size), self.box[2:] / region.side
