"""Several targets in one stream. On torch they share the network, and each frame's first look is one batch."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pura.tracker.loop import Tracker


class TrackerGroup:
    def __init__(self, build: Callable[[], Tracker]) -> None:
        self.build, self.trackers = build, [build()]
        self.engine: Any = self.trackers[0].engine
        self.shares = getattr(self.engine, "can_share", False)

    def initialize(self, image: np.ndarray, boxes: Sequence[Sequence[float]]) -> None:
        first = self.trackers[0]
        others = (
            Tracker(self.engine.sibling(), first.model, first.test) if self.shares else self.build() for _ in boxes[1:]
        )
        self.trackers = [first, *others]
        for tracker, box in zip(self.trackers, boxes, strict=True):
            tracker.initialize(image, {"init_bbox": box})

    def track(self, image: np.ndarray) -> list[dict[str, Any]]:
        trackers = self.trackers
        if self.shares and trackers[1:] and all(tracker.channels == trackers[0].channels for tracker in trackers):
            searches = [tracker.first_search(image) for tracker in trackers]
            estimates = self.engine.locate_together(
                [tracker.engine for tracker in trackers], searches, trackers[0].test.window
            )
            return [tracker.follow(image, estimate) for tracker, estimate in zip(trackers, estimates, strict=True)]
        return [tracker.track(image) for tracker in trackers]
