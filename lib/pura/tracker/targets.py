"""Pools from which to take as many targets of one tracker as are needed."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Protocol

from pura.config import Model, Test
from pura.engine.requests import Engine
from pura.engine.scheduler import Slots
from pura.tracker.target import AnyTarget, Target


class Targets(Protocol):
    """The targets of one tracker, ours or external."""

    @property
    def batch(self) -> int:
        """How many of them share a forward pass."""

    def take(self) -> AnyTarget:
        """A target that is never given back."""

    def taken(self) -> contextlib.AbstractContextManager[AnyTarget]:
        """A target for the length of a `with` block."""


class OwnTargets:
    """The targets of one of our networks. `build` makes an engine, whenever all slots are taken."""

    def __init__(self, build: Callable[[], Engine], model: Model, test: Test) -> None:
        self.slots = Slots(build)
        self.model, self.test = model, test
        self.batch = self.slots.first.slots

    def take(self) -> Target:
        return Target(self.slots.take(), self.model, self.test)

    @contextlib.contextmanager
    def taken(self) -> Iterator[Target]:
        target = self.take()
        try:
            yield target
        finally:
            self.slots.free.append(target.slot)
