"""Adaptation for anyone's pytracking-style tracker."""

from operator import attrgetter
from typing import Any

from torch import nn

from pura.errors import PuraError
from pura.tta.adapter import Adapter
from pura.tta.registry import adapt

USUAL_HEAD = "network.box_head"


class AdaptedTracker:
    """The wrapped tracker in every respect, except that `initialize` also resets the adaptation."""

    def __init__(self, tracker: Any, adapter: Adapter) -> None:
        vars(self).update(tracker=tracker, adapter=adapter)

    @property
    def updates(self) -> int:
        return self.adapter.updates

    def initialize(self, *args: Any, **kwargs: Any) -> Any:
        self.adapter.reset()
        return self.tracker.initialize(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name == "tracker":  # asked for before it exists, while a copy is being made
            raise AttributeError(name)
        return getattr(self.tracker, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.tracker, name, value)


def adapt_tracker(
    tracker: Any, module: str | nn.Module = USUAL_HEAD, method: str = "pura", **options: Any
) -> AdaptedTracker:
    """Adapt a part of `tracker`, given as a module or by its attribute path. The options are those of `adapt`."""
    try:
        part = attrgetter(module)(tracker) if isinstance(module, str) else module
    except AttributeError:
        raise PuraError(
            f"{type(tracker).__name__} has no attribute {module}; name the module that should adapt"
        ) from None
    return AdaptedTracker(tracker, adapt(part, method, **options))
