"""`adapt_tracker`: a method around anyone's tracker. Only a method with an adapter imports torch."""

import functools
import logging
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from pura.errors import PuraError, some
from pura.tracker.adaptation import adaptation_of
from pura.tracker.external.conventions import box_in, convention_of, first_box_in, step_arguments
from pura.tracker.external.images import in_type_of, pixels_of
from pura.tta.registry import ADAPTERS, PREPROCESSORS
from pura.tta.spec import MethodSpec
from pura.tta.syntax import read_method

if TYPE_CHECKING:
    from torch import nn

    from pura.tta.adapter import Adapter

log = logging.getLogger(__name__)


def adapt_tracker(
    tracker: Any, module: "str | nn.Module | None" = None, method: str = "auto", **options: Any
) -> "AdaptedTracker":
    """Wraps any tracker so that it adapts. Call the result as you called the tracker.

    Args:
        tracker: An object with `initialize` and `track`, `init` and `track`, or `init` and `update`.
        module: The part of its network that an adapter changes, or its attribute path. By default it is found.
        method: A name, with or without options, such as `"auto"`, `"pura:momentum=0.05"` or `"auto+pura"`.
        options: The method's options.

    Raises:
        PuraError: If this is no tracker, the method is unknown, or an adapter finds nothing to adapt.
    """
    if isinstance(module, str) and not hasattr(tracker, module.partition(".")[0]) and _names_a_method(module):
        raise PuraError(f'the second argument names a module; write adapt_tracker(tracker, method="{module}")')
    spec = read_method(method)
    return AdaptedTracker(tracker, module, replace(spec, options=spec.options | options))


class AdaptedTracker:
    """The wrapped tracker in every respect, except that it adapts, and that starting a sequence resets that."""

    def __init__(self, tracker: Any, module: "str | nn.Module | None", method: MethodSpec, seed: int = 0) -> None:
        vars(self)["_calls"] = _AdaptedCalls(tracker, module, method, seed)

    @property
    def tracker(self) -> Any:
        """The wrapped tracker."""
        return self._calls.tracker

    @property
    def adapter(self) -> Any:
        """The method's adapter, whose `signals()` include those of the frame correction."""
        return adaptation_of(self._calls.preprocessor, self._calls.adapter)

    @property
    def updates(self) -> int:
        """The frames of this sequence on which the method changed something."""
        return self._calls.updates

    def start_sequence(self, resets: bool, /, *args: Any, **kwargs: Any) -> Any:
        """Makes the tracker's own first call. Without `resets`, the adapter goes on from the sequence before."""
        return self._calls.start(resets, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name == "_calls":  # asked for before it exists, while a copy is being made
            raise AttributeError(name)
        convention = self._calls.convention
        found = getattr(self.tracker, name)
        if name == convention.start:
            return functools.partial(self.start_sequence, True)
        if name == convention.step:
            return functools.update_wrapper(functools.partial(self._calls.step, found), found)
        if name == "track" and convention.step == "update":  # GOT-10k's loop, which must go through us
            return functools.partial(type(self.tracker).track, self)
        return found

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.tracker, name, value)


class _AdaptedCalls:
    """The two calls of a tracker, with a method's preprocessor before them and its adapter inside."""

    def __init__(self, tracker: Any, module: "str | nn.Module | None", method: MethodSpec, seed: int) -> None:
        self.tracker, self.module, self.seed = tracker, module, seed
        self.method = method.checked().for_tracker()
        if module is not None and self.method.adapter is None and self.method.preprocessor:
            name = self.method.preprocessor
            raise PuraError(f"{name} corrects frames, so a module has no effect; add an adapter, as in {name}+early_bn")
        self.convention = convention_of(tracker)
        self.preprocessor = self.method.build_preprocessor()
        self.adapter: Adapter | None = None
        self.updates = 0
        self._attach(may_wait=hasattr(tracker, "__dict__"))

    def start(self, resets: bool, /, *args: Any, **kwargs: Any) -> Any:
        image, *rest = [*args, *kwargs.values()]
        if self.method.preprocessor and pixels_of(image) is None:
            self._do_without_frames(image)
        if self.adapter and resets:
            self.adapter.reset()
        self.updates = 0
        image = self._corrected(image, functools.partial(self.preprocessor.first_frame, box=first_box_in(rest)))
        args, kwargs = _with_image(image, args, kwargs)
        start = getattr(self.tracker, self.convention.start)
        answer = start(*args, **kwargs)
        self._attach(may_wait=False)
        if self.adapter and self.adapter.traits.adapts_backbone and image is not None:
            # Tracking the first frame shows the search region. Starting again encodes the template to match.
            before = self.adapter.state["updates"].clone()
            step = getattr(self.tracker, self.convention.step)
            step(image, *step_arguments(step, {}))
            self.adapter.state["updates"].copy_(before)
            answer = start(*args, **kwargs)
        return answer

    def step(self, step: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        before = self._update_counts()
        image = next(iter((*args, *kwargs.values())), None)
        args, kwargs = _with_image(self._corrected(image, self.preprocessor.next_frame), args, kwargs)
        answer = step(*args, **kwargs)
        box = box_in(answer) if self.method.preprocessor else None
        if box is not None:
            self.preprocessor.follow(box)
        if self._update_counts() != before:
            self.updates += 1
        return answer

    def _corrected(self, image: Any, correct: Callable[[np.ndarray], np.ndarray]) -> Any:
        pixels = pixels_of(image) if self.method.preprocessor else None
        if pixels is None:
            return image
        corrected = correct(pixels)
        return image if corrected is pixels else in_type_of(image, corrected)

    def _update_counts(self) -> tuple[int, int]:
        return self.preprocessor.updates, self.adapter.updates if self.adapter else 0

    def _do_without_frames(self, image: Any) -> None:
        """Changes to the preprocessor's stand-in, for a tracker that takes tensors."""
        stand_in = self.method.without_frames()
        if stand_in is None or not _holds_network(self.tracker):
            found = f"{type(image).__name__} of {getattr(image, 'dtype', 'this kind')}"
            fix = "give the tracker PIL images, or arrays in uint8"
            raise PuraError(f"{self.method.label} cannot correct a {found}; {fix}")
        log.info("%s cannot read these frames, so %s adapts the network instead", self.method.label, stand_in.method)
        self.method = stand_in
        self.preprocessor = stand_in.build_preprocessor()
        self._attach(may_wait=False)

    def _attach(self, may_wait: bool) -> None:
        """Attaches the adapter to the tracker's present network. Some trackers load that only when they start."""
        if self.method.adapter is None or (may_wait and self._network_comes_later()):
            return
        from pura.tracker.external.networks import part_to_adapt

        adapts_backbone = self.method.adapter_class.traits.adapts_backbone
        path, part = part_to_adapt(self.tracker, self.module, adapts_backbone)
        if self.adapter and self.adapter.module is part:
            return
        try:
            adapter = self.method.attach(part, seed=self.seed)
        except PuraError as error:
            raise PuraError(str(error).replace("nothing can adapt", "use auto, which needs none")) from None
        if self.adapter:
            self.adapter.remove()
        elif adapter.named_layers:
            names = [f"{path}.{name}".strip(".") for name in adapter.named_layers]
            verb = "chooses the early ones among" if adapts_backbone else "adapts"
            log.info("%s %s %d layers: %s", self.method.label, verb, len(names), some(names, 4))
        self.adapter = adapter

    def _network_comes_later(self) -> bool:
        is_given = self.module is not None and not isinstance(self.module, str)
        return not is_given and not _holds_network(self.tracker)


def _holds_network(tracker: Any) -> bool:
    if sys.modules.get("torch") is None:
        return False
    from pura.tracker.external.networks import holds_network

    return holds_network(tracker)


def _names_a_method(text: str) -> bool:
    return text.lower().partition(":")[0].partition("+")[0] in PREPROCESSORS | ADAPTERS


def _with_image(image: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """A call's arguments, with `image` in place of the first."""
    if args:
        return (image, *args[1:]), kwargs
    if kwargs:
        return args, kwargs | {next(iter(kwargs)): image}
    return args, kwargs
