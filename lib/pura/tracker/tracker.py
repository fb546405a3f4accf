"""A tracker with pytracking's `initialize` and `track`: the scheduler with one target."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pura.engine.scheduler import run_alone
from pura.errors import PuraError
from pura.tracker.target import AnyTarget


class Tracker:
    """Follows one target through one sequence after another."""

    def __init__(self, target: AnyTarget) -> None:
        self.target = target
        self._has_started = False

    @property
    def adapter(self) -> Any:
        """The method's adapter. Its `signals()` include those of the frame correction."""
        return self.target.adapter

    @property
    def updates(self) -> int:
        """The frames of this sequence on which the method changed something."""
        return self.target.updates

    def initialize(self, image: np.ndarray, info: Mapping[str, Any]) -> None:
        """Begins a sequence.

        Args:
            image: H × W × 6 in uint8, as `pura.join_modalities` makes it.
            info: Its `"init_bbox"` is the target's x, y, w, h in pixels.

        Raises:
            PuraError: If the image has another form, or the box is empty or outside it.
        """
        run_alone(self.target.start(image, info.get("init_bbox", ())))
        self._has_started = True

    def track(self, image: np.ndarray, info: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Finds the target in the next H × W × 6 frame. `info` is not used.

        Returns:
            Its `target_bbox` (x, y, w, h), the `confidence` from 0 to 1, and whether it seems `lost`. Boxes are in
            the first frame's pixels, also if the size of the frames changes.
        """
        if not self._has_started:
            raise PuraError("call initialize(frame, {'init_bbox': [x, y, w, h]}) before track")
        return run_alone(self.target.step(image)).as_dict()

    def expect(self, box: ArrayLike | None) -> None:
        """After a jump of the camera: the target is about here in the next frame; with None, anywhere at any size."""
        if self._has_started:
            self.target.expect(box)
