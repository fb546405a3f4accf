"""Where an object is and where it is heading: a Kalman filter with constant velocity, moved with the camera."""

import copy

import numpy as np

from pura.tracker.camera_motion import CameraStep
from pura.tracker.crops import box_at, center_of

# Deviations in object sizes. benchmarks/fit_motion.py measures them.
ACCELERATION = 0.07  # the change of the velocity from one frame to the next
FLOW_ERROR = 0.03
JOLT = 0.4  # of the position, where the flow breaks off. Twice what is measured, since few labelled frames show that
BOX_ERROR = 0.05  # of the centre of a box that the network is sure of
_GATE = 0.3  # a candidate this far from a sure prediction is still likely the object
_DRAG = 0.9  # what an unseen object keeps of its velocity in each frame
_LEAST_SIZE = 8  # pixels; smaller objects move as much as one of this size


class Motion:
    """One object's box and velocity, with their uncertainty. Both axes share it, each in the object's own size.

    Attributes:
        box: Its x, y, w, h in pixels.
        velocity: Its own motion in pixels a frame, without the camera's.
        covariance: 2 × 2, of a position and a velocity.
    """

    def __init__(self, box: np.ndarray) -> None:
        self.box = box
        self.velocity = np.zeros(2)
        self.covariance = np.diag([BOX_ERROR**2, _GATE**2])

    def predicted(self, camera: CameraStep, flow: np.ndarray | None = None) -> "Motion":
        """The object one frame later. `flow` is how far its pixels have moved, if that could be measured."""
        later = copy.copy(self)
        center = center_of(self.box)
        carried = camera.zoom * center + camera.shift
        (position, shared), (_, speed) = self.covariance.tolist()
        speed += ACCELERATION**2
        if flow is None:
            later.velocity = camera.zoom * self.velocity
            later.box = box_at(carried + later.velocity, camera.zoom * self.box[2:])
            later.covariance = np.array([[position + 2 * shared + speed, shared + speed], [shared + speed, speed]])
            return later
        gain = speed / (speed + 4 * FLOW_ERROR**2)  # the camera's shift is less exact than the flow
        later.velocity = self.velocity + gain * (center + flow - carried - self.velocity)
        later.box = box_at(center + flow, self.box[2:])
        later.covariance = np.diag([position + FLOW_ERROR**2, (1 - gain) * speed])
        return later

    def observe(self, box: np.ndarray, error: float = BOX_ERROR) -> None:
        """Takes in a measured box, whose centre has this deviation. The size stays as it is."""
        gains = self.covariance[:, 0] / (self.covariance[0, 0] + error**2)
        innovation = center_of(box) - center_of(self.box)
        self.box = self.box + [*(gains[0] * innovation), 0, 0]
        self.velocity = self.velocity + gains[1] * innovation
        self.covariance = self.covariance - np.outer(gains, self.covariance[0])

    def jolt(self) -> None:
        """Makes the position less sure. Pixels that cannot be followed have often moved far."""
        self.covariance = self.covariance + np.diag([JOLT**2, 0])

    def slow_down(self) -> None:
        """Ends a frame in which nothing showed the object, so that it does not run on for ever."""
        self.velocity = _DRAG * self.velocity
        self.covariance = self.covariance * [[1, _DRAG], [_DRAG, _DRAG**2]]

    @property
    def spread(self) -> float:
        """The variance, in squared object sizes, of a candidate around the predicted box."""
        return float(self.covariance[0, 0]) + _GATE**2

    def nearness(self, box: np.ndarray, expected: np.ndarray | None = None) -> float:
        """How well a box fits the `expected` one, by default the predicted. It falls from 1 as Student's t does."""
        offset = center_of(box) - center_of(self.box if expected is None else expected)
        x, y = (offset / np.maximum(self.box[2:], _LEAST_SIZE)).tolist()
        return float((1 + (x * x + y * y) / (4 * self.spread)) ** -3)

    def likelihood(self, box: np.ndarray) -> float:
        """The density of a box under the prediction, up to a factor that all objects share."""
        return self.nearness(box) / self.spread
