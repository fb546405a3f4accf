"""The base class of adapters, which take over a module's BatchNorm layers without changing what the module stores.

An adapter shadows each layer's `forward` with an instance attribute, and keeps all that it learns in `state`. So the
module's `state_dict` stays the checkpoint's, and removing the adapter only deletes attributes.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from pura import migrations
from pura.errors import PuraError, check_format
from pura.tta.norms import (
    Layer,
    find_layers,
    has_statistics,
    is_plain,
    normalize_with,
    refuse_compiled,
    source_statistics,
)
from pura.tta.parts.own_forward import OwnForward
from pura.tta.tracked_frame import TrackedFrame
from pura.tta.traits import Traits

STATE_FORMAT = 2


class _Shadow(functools.partial[Any]):
    """Marks a `forward` as ours. Unlike a closure, it follows `deepcopy` to the copied adapter."""


@dataclass(eq=False, repr=False)
class Adapter:
    """Changes how a torch module computes. This base class is the method `none`.

    A subclass overrides `normalize` to choose BatchNorm's statistics, and `start` to add tensors to `state`. On one of
    our trackers it may also override `on_first_frame` and `on_frame`. Its annotated attributes are its options.

    Attributes:
        module: The module that adapts.
        layers: One or more shell patterns for the names of the layers that adapt.
        norms: The chosen BatchNorm layers, in the order that `normalize` counts them.
        state: All that it has learnt, as tensors by name.
        modalities: On our trackers, "visible" or "thermal" for each sample that an encoder's layer now sees.
    """

    module: nn.Module
    layers: str | list[str] = "*"

    declared: ClassVar[Traits] = Traits()
    traits: ClassVar[Traits] = Traits(takes_slots=True)  # those declared, completed for each subclass
    revision: ClassVar[int] = 1  # raised when its results change, so that stored ones are not added to

    def __init_subclass__(cls) -> None:
        """Completes `traits`, so that a user's method needs only its hooks, and `takes_slots = True` for batches."""
        own = vars(cls)
        has_code = any(callable(value) for name, value in own.items() if not name.startswith("__"))
        inherits_slots = cls.traits.takes_slots and not has_code  # new code may be written for one target
        watches_frames = cls.on_first_frame is not Adapter.on_first_frame or cls.on_frame is not Adapter.on_frame
        cls.traits = replace(
            cls.declared,
            is_static=cls.declared.is_static and not watches_frames,
            adapts_layers=cls.normalize is not Adapter.normalize or cls.declared.takes_gradients,
            watches_frames=watches_frames,
            takes_slots=own.get("takes_slots", inherits_slots),
        )

    @classmethod
    def has_static_step(cls, options: dict[str, Any]) -> bool:
        """Whether it can be exported, or captured in a CUDA graph, with these options."""
        return cls.traits.is_static

    def __post_init__(self) -> None:
        if self.traits.adapts_layers:
            refuse_compiled(self.module)
        chosen = find_layers(self.module, self.layers, self.traits.takes_gradients) if self.traits.adapts_layers else {}
        self.named_layers: dict[str, Layer] = chosen
        self.norms: list[Layer] = list(filter(has_statistics, chosen.values()))
        self.modalities: tuple[str, ...] = ()
        self._shadowed: list[tuple[nn.Module, Any]] = []
        self._hooks: list[RemovableHandle] = []
        if any(isinstance(vars(part).get("forward"), _Shadow) for part in (self.module, *self.norms)):
            raise PuraError("this module is already adapted; call remove() on its adapter first")
        if any(isinstance(part, nn.DataParallel) and len(part.device_ids) > 1 for part in self.module.modules()):
            raise PuraError("DataParallel copies the network in each call; adapt its .module, and call that on one GPU")
        self.reset()
        try:
            self.attach()
        except BaseException:
            self.remove()
            raise

    @property
    def updates(self) -> int:
        """The number of calls since the last reset on which the method adapted."""
        return int(self.state["updates"].max())

    def reset(self) -> None:
        """Return to the module's own weights and statistics, as at the start of a sequence."""
        self.device, self.dtype = self._placement()
        self._source_changed = False
        with torch.inference_mode(False), torch.no_grad():
            self.state = {"updates": torch.zeros((), dtype=torch.int64, device=self.device)}
            self.prepare()
            self.start()
        self._lasting = set(self.state)
        self._update_axes = self.state["updates"].ndim

    def remove(self) -> None:
        """Leave the module exactly as it was."""
        while self._hooks:
            self._hooks.pop().remove()
        while self._shadowed:
            part, earlier = self._shadowed.pop()
            del part.forward
            if earlier is not None:
                part.forward = earlier

    def signals(self) -> dict[str, float]:
        """What the method has measured of the latest input. Reading it synchronises with the device."""
        return {}

    def state_dict(self) -> dict[str, Any]:
        """A copy of everything learnt, in types that `torch.load(weights_only=True)` reads."""
        self.follow_source()
        self.settle()
        tensors = {name: value.detach().clone() for name, value in self.state.items()}
        return {"format": STATE_FORMAT, "adapter": self._identity(), "tensors": tensors}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        """Goes on from a `state_dict`. Raises `PuraError` if another method or other layers saved it."""
        check_format(saved["format"], STATE_FORMAT, "the adapter's state")
        saved = migrations.adapter_state(saved)
        self.follow_source()
        tensors = saved["tensors"]
        fits = all(tensors[name].shape == value.shape for name, value in self.state.items() if name in tensors)
        if saved["adapter"] != self._identity() or not fits:
            raise PuraError("the state was saved by another method, or with other layers or options; adapt as then")
        with torch.inference_mode(False), torch.no_grad():
            for name in self.state.keys() - tensors.keys() - self._lasting:
                del self.state[name]
            for name, value in tensors.items():
                if name in self.state:
                    self.state[name].copy_(value)
                else:
                    dtype = self.dtype if value.is_floating_point() else value.dtype
                    self.state[name] = value.to(self.device, dtype, copy=True)

    def prepare(self) -> None:
        """Sets up what one of our base classes needs. It runs before `start`, which need not call `super()`."""

    def start(self) -> None:
        """Adds the method's own tensors to `state`. It runs at every reset."""

    def on_first_frame(self, frame: TrackedFrame) -> None:
        """Learns from a sequence's first frame, whose true box is known."""

    def on_frame(self, frame: TrackedFrame) -> None:
        """Learns from a later frame, once the tracker has decided its box."""

    def bind(self, state: dict[str, Tensor]) -> None:
        """Work on these tensors from now on. An export binds its inputs here."""
        self.state = state

    @property
    def has_rows(self) -> bool:
        """Whether the state has a leading axis of slots, with one for each sample of the batch."""
        return self.state["updates"].ndim > self._update_axes

    def settle(self) -> None:
        """Bring `state` up to date, for a method that puts work off."""

    def normalize(self, index: int, x: Tensor) -> Tensor:
        """Stands in for `self.norms[index]` on an N × C × ... input. By default it uses the source statistics."""
        return normalize_with(self.norms[index], x, *source_statistics(self.norms[index], x.dtype))

    def attach(self) -> None:
        """Takes over the chosen layers."""
        for index, (name, layer) in enumerate(zip(self.named_layers, self.norms, strict=False)):
            normalize = functools.partial(self._layer_forward, index)
            if is_plain(layer):
                self.shadow(layer, normalize)
            else:
                self.shadow(layer, OwnForward(name, layer), normalize)
        self._hooks = [part.register_load_state_dict_post_hook(self._note_new_source) for part in self.module.modules()]

    def shadow(self, part: nn.Module, forward: Callable[..., Any], *arguments: Any) -> None:
        """Replaces `part.forward` with `forward`, bound to `arguments`, until the adapter is removed."""
        self._shadowed.append((part, vars(part).get("forward")))
        part.forward = _Shadow(forward, *arguments)

    def follow_source(self) -> None:
        """Begin again from the module's weights and statistics, if others have been loaded into it."""
        if self._source_changed:
            self.reset()

    def follow_module(self) -> None:
        """Move the state after the module has gone through `.to()`."""
        self.follow_source()
        if self._placement() != (self.device, self.dtype):
            saved = self.state_dict()
            self.reset()
            self.load_state_dict(saved)

    def _note_new_source(self, part: nn.Module, keys: object) -> None:
        self._source_changed = True

    def _layer_forward(self, index: int, input: Tensor) -> Tensor:
        # Statistics are kept in at least single precision, also under autocast.
        if input.dtype == self.dtype and input.device == self.device and input.numel() and not self._source_changed:
            return self.normalize(index, input)
        self.follow_module()
        x = input.to(self.dtype)
        output = self.normalize(index, x) if x.numel() else Adapter.normalize(self, index, x)
        return output.to(input.dtype)

    def _placement(self) -> tuple[torch.device, torch.dtype]:
        like = self.norms[0].running_mean if self.norms else next(self.module.parameters(), torch.empty(0))
        return like.device, torch.promote_types(like.dtype, torch.float32)

    def _identity(self) -> list[Any]:
        widths = {name: len(layer.running_mean) for name, layer in zip(self.named_layers, self.norms, strict=False)}
        return [type(self).__name__, widths]
