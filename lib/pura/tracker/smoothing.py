"""MPLT's correction of an unsure box: a Kalman filter over the corners of the latest boxes."""

from collections import deque

import numpy as np

_HISTORY = 16
_TRANSITION = np.array([[1.0, 1.0], [0.0, 1.0]])  # of a position and a velocity
_NOISE = 0.1  # the variance of the process, and of a measurement


class CornerSmoother:
    """Replaces a box's upper left corner by a filtered one, whenever the confidence is under `below`."""

    def __init__(self, below: float) -> None:
        self.below = below
        self.corners: deque[np.ndarray] = deque(maxlen=_HISTORY)

    def __call__(self, box: np.ndarray, confidence: float) -> np.ndarray:
        was_full = len(self.corners) == _HISTORY
        self.corners.append(box[:2])
        if was_full and confidence < self.below:
            self.corners[-1] = self._filtered()
        return np.concatenate([self.corners[-1], box[2:]])

    def _filtered(self) -> np.ndarray:
        """The latest position, from a filter that starts at rest on the oldest corner. Both axes share its gains."""
        first, *later = self.corners
        state = np.stack([first, np.zeros(2)])
        covariance = np.eye(2)
        for corner in later:
            state = _TRANSITION @ state
            covariance = _TRANSITION @ covariance @ _TRANSITION.T + _NOISE * np.eye(2)
            gain = covariance[:, 0] / (covariance[0, 0] + _NOISE)
            state = state + np.outer(gain, corner - state[0])
            covariance = covariance - np.outer(gain, covariance[0])
        return state[0]
