"""How a method meets a tracker, ours or a user's."""

import functools
import logging
import warnings
from collections.abc import Callable
from typing import Any

from torch import nn

from pura.errors import PuraError, some
from pura.tracker.conventions import convention_of, first_box_in, step_arguments
from pura.tracker.host_frames import HostFrames
from pura.tracker.host_networks import holds_network, part_to_adapt
from pura.tta.adapter import Adapter
from pura.tta.methods.auto import Auto
from pura.tta.registry import METHODS, checked_options, method_named
from pura.tta.spec import MethodSpec

log = logging.getLogger(__name__)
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


def attach_to_tracker(module: nn.Module, spec: MethodSpec, adapts_network: bool, **offered: Any) -> Adapter:
    check_suits_trackers(spec.method)
    defaults = _TRACKER_DEFAULTS.get(spec.method, {})
    if issubclass(method_named(spec.method), Auto):
        defaults = {"early_layers": adapts_network}
    return spec.over(defaults).attach(module, **offered)


class AdaptedTracker:
    """The wrapped tracker in every respect, except that it adapts, and that starting a sequence resets that."""

    tracker: Any
    adapter: Adapter | None  # until a tracker that loads its network late has started
    updates: int  # the frames of this sequence on which the adaptation changed something

    def __init__(self, tracker: Any, module: str | nn.Module | None, spec: MethodSpec, seed: int = 0) -> None:
        check_suits_trackers(spec.method)
        checked_options(spec.method, spec.options)
        kind = method_named(spec.method)
        adapts_network = kind.adapts_behind_input_stage(spec.options) or kind.adapts_layers and module is not None
        vars(self).update(tracker=tracker, adapter=None, updates=0, _wanted=(module, spec, seed))
        vars(self).update(_convention=convention_of(tracker), _frames=HostFrames(kind.input_stage))
        vars(self).update(_adapts_network=adapts_network, _nothing=nn.Module())
        self._attach(may_wait=not holds_network(tracker) and hasattr(tracker, "__dict__"))

    def __getattr__(self, name: str) -> Any:
        if name in ("tracker", "_convention"):  # asked for before they exist, while a copy is being made
            raise AttributeError(name)
        found = getattr(self.tracker, name)
        if name == self._convention.start:
            return functools.partial(self.start_sequence, True)
        if name == self._convention.step:
            return functools.update_wrapper(functools.partial(self._step, found), found)
        if name == "track" and self._convention.step == "update":  # GOT-10k's loop, which must go through us
            return functools.partial(type(self.tracker).track, self)
        return found

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.tracker, name, value)

    def start_sequence(self, resets: bool, /, *args: Any, **kwargs: Any) -> Any:
        """With the arguments of the tracker's own first call."""
        if self.adapter and resets:
            self.adapter.reset()
        vars(self)["updates"] = 0
        image, *rest = *args, *kwargs.values()
        image = self._frames.start(image, first_box_in(rest))
        if not self._frames.can_read and method_named(self._wanted[1].method).input_stage:
            self._do_without_frames(image)
        args, kwargs = _with_image(image, args, kwargs)
        start = getattr(self.tracker, self._convention.start)
        result = start(*args, **kwargs)
        self._attach(may_wait=False)
        assert self.adapter is not None
        self.adapter.frame_signals = self._frames.stage.signals()
        if self.adapter.needs_first_search and image is not None:
            # Tracking the first frame shows the search region. Starting again encodes the template to match.
            step, before = getattr(self.tracker, self._convention.step), self.adapter.state["updates"].clone()
            step(image, *step_arguments(step, {}))
            self.adapter.state["updates"].copy_(before)
            result = start(*args, **kwargs)
        return result

    def _step(self, step: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        frames, adapter = self._frames, self.adapter
        before = frames.stage.updates, adapter.updates if adapter and self._adapts_network else 0
        args, kwargs = _with_image(frames.corrected(next(iter((*args, *kwargs.values())), None)), args, kwargs)
        answer = step(*args, **kwargs)
        if adapter:
            adapter.frame_signals = frames.stage.signals()
            vars(self)["updates"] += (frames.stage.updates, adapter.updates if self._adapts_network else 0) != before
        return answer

    def _do_without_frames(self, image: Any) -> None:
        label = self._wanted[1].label
        if not (method_named(self._wanted[1].method).adapts_layers and holds_network(self.tracker)):
            found = f"{type(image).__name__} of {getattr(image, 'dtype', 'this kind')}"
            raise PuraError(f"{label} cannot correct a {found}; give the tracker PIL images, or arrays in uint8")
        if not self._adapts_network:
            log.info("%s cannot read these frames, so it adapts the network instead", label)
            vars(self)["_adapts_network"] = True
            self._attach(may_wait=False)

    def _attach(self, may_wait: bool) -> None:
        module, spec, seed = self._wanted
        kind, path, part = method_named(spec.method), "", self._nothing
        try:
            if self._adapts_network:
                path, part = part_to_adapt(self.tracker, module, kind.whole_network)
        except PuraError:
            if may_wait:
                return
            raise
        if self.adapter and self.adapter.module is part:
            return
        try:
            adapter = attach_to_tracker(part, spec, self._adapts_network, seed=seed)
        except PuraError as error:
            raise PuraError(str(error).replace("nothing can adapt", "use auto, which needs none")) from None
        is_news = self.adapter is None or self.adapter.module is self._nothing
        if self.adapter:
            self.adapter.remove()
        if is_news and (names := [f"{path}.{name}".strip(".") for name in adapter.named_layers]):
            verb = "chooses the early ones among" if adapter.whole_network else "adapts"
            log.info("%s %s %d layers: %s", spec.label, verb, len(names), some(names, 4))
        elif is_news and kind.input_stage:
            log.info("%s corrects the frames, and leaves the network as it is", spec.label)
        vars(self)["adapter"] = adapter


def adapt_tracker(
    tracker: Any, module: str | nn.Module | None = None, method: str | None = None, **options: Any
) -> AdaptedTracker:
    """Adapt any tracker. `module` names the part of its network that should adapt, and the options are `adapt`'s."""
    if method is None:
        message = "adapt_tracker without a method uses 'pura', which costs small trackers accuracy; pass method='auto'"
        warnings.warn(message, stacklevel=1)  # from one place, so that Python shows it once
    method = method or "pura"
    return AdaptedTracker(tracker, module, MethodSpec(method, method.lower(), options))


def _with_image(image: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if args:
        return (image, *args[1:]), kwargs
    return args, kwargs | dict.fromkeys(list(kwargs)[:1], image)
