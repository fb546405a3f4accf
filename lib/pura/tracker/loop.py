"""The tracking loop, with pytracking's `initialize` and `track`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pura.config import Model, Test
from pura.errors import PuraError
from pura.tracker.crops import Region
from pura.tracker.engine import Engine, Estimate
from pura.tracker.inputs import check_frame, checked_first_box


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
    def updates(self) -> int:
        """The frames of this sequence on which the adaptation changed something."""
        return self.engine.updates

    def initialize(self, image: np.ndarray, info: Mapping[str, Any]) -> None:
        """Begin a sequence. `image` is H × W × 6 in uint8, and `info["init_bbox"]` is x, y, w, h."""
        check_frame(image)
        self.box = checked_first_box(info.get("init_bbox", ()), image.shape[1], image.shape[0])
        self.engine.start(*self._template(image))
        self.candidates = [Candidate(), Candidate()]
        self.frame_number = self.frames_lost = 0

    def track(self, image: np.ndarray, info: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """The next frame's `target_bbox` (x, y, w, h), its `confidence` from 0 to 1, and whether it seems `lost`."""
        if not self.candidates:
            raise PuraError("call initialize(frame, {'init_bbox': [x, y, w, h]}) before track")
        check_frame(image)
        self.frame_number += 1
        widening = min(1 + self.test.widen_rate * self.frames_lost, self.test.widen_limit)
        region = Region.around(self.box, self.model.search_factor * widening)
        estimate = self.engine.locate(region.cut(image, self.model.search_size))

        usable = np.isfinite([*estimate.box, estimate.peak, *estimate.scores]).all()
        confidence = float(np.sqrt(estimate.peak * estimate.scores.max())) if usable else 0.0
        lost = not usable or confidence < self.test.lost_below
        self.frames_lost = self.frames_lost + 1 if lost else 0
        if usable:
            self.box = self._clipped(self._next_box(estimate, region, confidence), image)
        self._update_templates(image, np.zeros(2) if lost else estimate.scores)
        return {"target_bbox": self.box.tolist(), "confidence": confidence, "lost": lost}

    def _next_box(self, estimate: Estimate, region: Region, confidence: float) -> np.ndarray:
        last_center, last_size = self.box[:2] + self.box[2:] / 2, self.box[2:]
        # The paper's loop takes the crop to be centred on the last box, though its edges were rounded to pixels.
        corner = np.array([region.left, region.top]) if self.test.exact_mapping else last_center - region.side / 2
        center = corner + estimate.box[:2] * region.side
        if self.frames_lost:
            center = last_center + (center - last_center) * (confidence / self.test.lost_below) ** 2
            size = last_size
        else:
            size = last_size + self.test.size_rate * (estimate.box[2:] * region.side - last_size)
        return np.concatenate([center - size / 2, size])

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
        return region.cut(image, self.model.template_size), self.box[2:] / region.side
