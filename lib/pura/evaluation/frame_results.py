"""A sequence's results, frame by frame."""

import numpy as np

from pura.datasets.sequence import Sequence
from pura.tracker.target import Result


class FrameResults:
    """Collects a target's results. Up to the first labelled frame, which is `start`, the box is the first label."""

    def __init__(self, sequence: Sequence) -> None:
        self.start = int(sequence.labels.frames[0])
        self.next = self.start
        self.boxes = np.tile(sequence.labels.boxes[0, 0], (len(sequence), 1))
        self.confidences = np.ones((len(sequence), 1))
        self.seconds = np.zeros((len(sequence), 1))
        self.signals: dict[str, np.ndarray] = {}  # each from `start` on

    def add(self, result: Result) -> None:
        """Takes the next frame's result."""
        if self.next > self.start:
            self.boxes[self.next] = result.box
            self.confidences[self.next] = result.confidence
        self.seconds[self.next] = result.seconds
        for name, value in result.signals.items():
            if name not in self.signals:
                self.signals[name] = np.full(len(self.boxes) - self.start, np.nan)
            self.signals[name][self.next - self.start] = value
        self.next += 1
