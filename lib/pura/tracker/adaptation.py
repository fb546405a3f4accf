"""How a method meets a tracker, ours or a user's."""

from operator import attrgetter
from typing import Any

from torch import nn

from pura.errors import PuraError
from pura.tta.adapter import Adapter
from pura.tta.registry import METHODS, adapt, method_named
from pura.tta.spec import MethodSpec

USUAL_HEAD = "network.box_head"
# How the rivals are run on a tracker, where that differs from their settings on classifiers.
_TRACKER_DEFAULTS: dict[str, dict[str, Any]] = {
    "tent": {"optimizer": "adamw", "lr": 1e-3},
    "eta": {"optimizer": "sgd", "lr": 2.5e-4},
    "cotta": {"optimizer": "sgd", "lr": 0.01},
}


def check_suits_trackers(name: str) -> None:
    if not method_named(name).for_trackers:
        suited = ", ".join(other for other, method in METHODS.items() if method.for_trackers)
        raise PuraError(f"{name} works on classifiers only; on a tracker, use one of {suited}")


def attach_to_tracker(module: nn.Module, spec: MethodSpec, **offered: Any) -> Adapter:
    check_suits_trackers(spec.method)
    return spec.over(_TRACKER_DEFAULTS.get(spec.method, {})).attach(module, **offered)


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
