"""Our tracker with pytracking's `initialize` and `track`: the scheduler with one target."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from pura.config import Model, Test
from pura.errors import PuraError
from pura.tracker.engine import Engine
from pura.tracker.scheduler import Slot, Slots, Steps, run_alone
from pura.tracker.target import AnyTarget, Result, Target


class Targets(Protocol):
    """A kind of tracker, from which to take as many targets as are needed."""

    @property
    def batch(self) -> int:
        """How many of them share a forward pass."""

    def taken(self) -> contextlib.AbstractContextManager[AnyTarget]: ...


class OwnTargets:
    def __init__(self, build: Callable[[], Engine], model: Model, test: Test) -> None:
        self.slots, self.model, self.test = Slots(build), model, test
        self.batch = self.slots.first.slots

    @contextlib.contextmanager
    def taken(self) -> Iterator[Target]:
        with self.slots.taken() as slot:
            yield Target(slot, self.model, self.test)


class Tracker:
    def __init__(self, engine: Engine, model: Model, test: Test) -> None:
        self.engine, self.model, self.test = engine, model, test
        self.target: Target | None = None

    @property
    def adapter(self) -> Any:
        return self.engine.adapter

    @property
    def updates(self) -> int:
        """The frames of this sequence on which the adaptation changed something."""
        return self.target.updates if self.target else 0

    def initialize(self, image: np.ndarray, info: Mapping[str, Any]) -> None:
        """Begin a sequence. `image` is H × W × 6 in uint8, and `info["init_bbox"]` is x, y, w, h."""
        target = Target(Slot(self.engine, 0), self.model, self.test)
        self._run(target.start(image, info.get("init_bbox", ())))
        self.target = target

    def track(self, image: np.ndarray, info: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """The next frame's `target_bbox` (x, y, w, h), its `confidence` from 0 to 1, and whether it seems `lost`.

        Boxes are in the first frame's pixels, also if the size of the frames changes.
        """
        if self.target is None:
            raise PuraError("call initialize(frame, {'init_bbox': [x, y, w, h]}) before track")
        return self._run(self.target.step(image)).as_dict()

    def expect(self, box: ArrayLike | None) -> None:
        """After a jump of the camera: the target is about here in the next frame; with None, anywhere at any size."""
        if self.target:
            self.target.expect(box)

    def _run(self, steps: Steps[Result]) -> Result:
        result = run_alone(steps)
        self.adapter.frame_signals = result.signals
        return result
