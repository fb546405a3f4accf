"""How a method meets a tracker, ours or a user's."""

import contextlib
import functools
import inspect
import logging
from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import Any

from torch import nn

from pura.errors import PuraError, some
from pura.tracker.conventions import convention_of, step_arguments
from pura.tta.adapter import Adapter
from pura.tta.norms import has_statistics
from pura.tta.registry import METHODS, checked_options, method_named
from pura.tta.spec import MethodSpec

log = logging.getLogger(__name__)
_HEADS = ("box_head", "ban_head", "rpn_head", "head")
_SEARCH_DEPTH = 3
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
    """The wrapped tracker in every respect, except that starting a sequence also resets the adaptation."""

    tracker: Any
    adapter: Adapter | None  # until a tracker that loads its network late has started

    def __init__(self, tracker: Any, module: str | nn.Module | None, spec: MethodSpec, seed: int = 0) -> None:
        check_suits_trackers(spec.method)
        checked_options(spec.method, spec.options)
        vars(self).update(tracker=tracker, adapter=None, _wanted=(module, spec, seed))
        vars(self).update(_convention=convention_of(tracker))
        self._attach(may_wait=not dict(_networks(tracker)))

    @property
    def updates(self) -> int:
        return self.adapter.updates if self.adapter else 0

    def __getattr__(self, name: str) -> Any:
        if name in ("tracker", "_convention"):  # asked for before they exist, while a copy is being made
            raise AttributeError(name)
        found = getattr(self.tracker, name)
        if name == self._convention.start:
            return functools.partial(self._start, found)
        if name == "track" and self._convention.step == "update":  # GOT-10k's loop, which must start through us
            return functools.partial(type(self.tracker).track, self)
        return found

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.tracker, name, value)

    def _start(self, start: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if self.adapter:
            self.adapter.reset()
        result = start(*args, **kwargs)
        self._attach(may_wait=False)
        if (
            self.adapter
            and self.adapter.needs_first_search
            and (image := next(iter((*args, *kwargs.values())), None)) is not None
        ):
            # Tracking the first frame shows the search region. Starting again encodes the template to match.
            step = getattr(self.tracker, self._convention.step)
            step(image, *step_arguments(step, {}))
            self.adapter.state["updates"].zero_()
            result = start(*args, **kwargs)
        return result

    def _attach(self, may_wait: bool) -> None:
        module, spec, seed = self._wanted
        try:
            path, part = _part_to_adapt(self.tracker, module, method_named(spec.method).whole_network)
        except PuraError:
            if may_wait:
                return
            raise
        if self.adapter and self.adapter.module is part:
            return
        adapter = attach_to_tracker(part, spec, seed=seed)
        if self.adapter:
            self.adapter.remove()
        elif names := [f"{path}.{name}".strip(".") for name in adapter.named_layers]:
            verb = "chooses the early ones among" if adapter.whole_network else "adapts"
            log.info("%s %s %d layers: %s", spec.label, verb, len(names), some(names, 4))
        vars(self)["adapter"] = adapter


def adapt_tracker(
    tracker: Any, module: str | nn.Module | None = None, method: str = "pura", **options: Any
) -> AdaptedTracker:
    """Adapt `tracker`'s network, or a part given as a module or by its attribute path. The options are `adapt`'s."""
    return AdaptedTracker(tracker, module, MethodSpec(method, method.lower(), options))


def _part_to_adapt(tracker: Any, module: str | nn.Module | None, whole_network: bool) -> tuple[str, nn.Module]:
    kind = type(tracker).__name__
    if isinstance(module, nn.Module):
        return "", module
    if module is not None:
        try:
            return module, attrgetter(module)(tracker)
        except AttributeError:
            raise PuraError(f"{kind} has no attribute {module}; name the module that should adapt") from None
    networks = dict(_networks(tracker))
    if not networks:
        raise PuraError(f"{kind} holds no torch module; name the one that should adapt with --module, or module=")
    with contextlib.suppress(AttributeError):  # OSTrack's family, whatever else the tracker holds
        if not whole_network and any(map(has_statistics, tracker.network.box_head.modules())):
            return "network.box_head", tracker.network.box_head
    path = max(networks, key=lambda name: sum(value.numel() for value in networks[name].parameters()))
    parts = dict(networks[path].named_modules())
    heads = [name for head in _HEADS for name in parts if name.rpartition(".")[2] == head]
    head = next((name for name in heads if any(map(has_statistics, parts[name].modules()))), None)
    return (path, networks[path]) if whole_network or head is None else (f"{path}.{head}".lstrip("."), parts[head])


def _networks(owner: Any, path: str = "", depth: int = _SEARCH_DEPTH) -> Iterator[tuple[str, nn.Module]]:
    if isinstance(owner, nn.Module):
        yield path, owner
    elif depth and not inspect.ismodule(owner) and not inspect.isclass(owner):
        for name, value in list(getattr(owner, "__dict__", {}).items()):
            yield from _networks(value, f"{path}.{name}".lstrip("."), depth - 1)
