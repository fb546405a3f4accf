"""What every method shares: taking over a module's BatchNorm layers without changing anything that the module stores.

An adapter shadows each layer's `forward` with an instance attribute and keeps all it learns in `state`. So the
host's `state_dict` stays the checkpoint's, and removing the adapter is deleting attributes.
"""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from pura.errors import PuraError, check_format
from pura.tta.norms import Layer, find_layers, has_statistics, is_plain, normalize_with, source_statistics
from pura.tta.parts.own_forward import OwnForward

STATE_FORMAT = 1


class _Shadow(functools.partial[Any]):
    """Marks a `forward` as ours. Unlike a closure, it follows `deepcopy` to the copied adapter."""


@dataclass(eq=False, repr=False)
class Adapter:
    """The method `none`, and the base of all others."""

    module: nn.Module
    layers: str | list[str] = "*"

    adapts_layers: ClassVar[bool] = False
    input_stage: ClassVar[str | None] = None  # on a tracker, the correction that its frames get first
    takes_slots: ClassVar[bool] = True  # whether `normalize` also works on a state with a row for each sample
    signal_names: ClassVar[tuple[str, ...]] = ()  # the entries of `state` that `signals` reports
    trains_affine: ClassVar[bool] = False  # if so, LayerNorm and GroupNorm adapt too
    whole_network: ClassVar[bool] = False  # on a tracker, whether it is given more than the head
    needs_first_search: ClassVar[bool] = False  # whether it should see a search region before the template
    static_step: ClassVar[bool] = True  # no host reads, no gradient: fit for CUDA graphs and ONNX
    for_trackers: ClassVar[bool] = True
    is_random: ClassVar[bool] = False
    revision: ClassVar[int] = 1  # raised when a correction changes its results, so that stored ones are not reused

    def __init_subclass__(cls) -> None:
        if "normalize" in vars(cls) and "adapts_layers" not in vars(cls):
            cls.adapts_layers = True
        if "takes_slots" not in vars(cls):  # whatever it overrides may be written for one target
            cls.takes_slots = False

    def __post_init__(self) -> None:
        chosen = find_layers(self.module, self.layers, self.trains_affine) if self.adapts_layers else {}
        self.named_layers: dict[str, Layer] = chosen
        self.norms: list[Layer] = list(filter(has_statistics, chosen.values()))
        self.frame_signals: Mapping[str, float] = {}  # from a tracker's input stage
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
        return {**self.frame_signals, **{name: float(self.state[name]) for name in self.signal_names}}

    @classmethod
    def adapts_behind_input_stage(cls, options: dict[str, Any]) -> bool:
        """Whether it changes the network of a tracker whose frames it can reach."""
        return cls.adapts_layers or not cls.static_step

    @classmethod
    def has_static_step(cls, options: dict[str, Any]) -> bool:
        return cls.static_step

    def state_dict(self) -> dict[str, Any]:
        """A copy of everything learnt, in types that `torch.load(weights_only=True)` reads."""
        self.follow_source()
        self.settle()
        tensors = {name: value.detach().clone() for name, value in self.state.items()}
        return {"format": STATE_FORMAT, "adapter": self._identity(), "tensors": tensors}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        check_format(saved["format"], STATE_FORMAT, "the adapter's state")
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

    def start(self) -> None:
        """Add the method's own tensors to `state`."""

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
        """Stand in for layer `index`."""
        raise NotImplementedError

    def attach(self) -> None:
        for index, (name, layer) in enumerate(zip(self.named_layers, self.norms, strict=False)):
            normalize = functools.partial(self._layer_forward, index)
            if is_plain(layer):
                self.shadow(layer, normalize)
            else:
                self.shadow(layer, OwnForward(name, layer), normalize)
        self._hooks = [part.register_load_state_dict_post_hook(self._note_new_source) for part in self.module.modules()]

    def shadow(self, part: nn.Module, forward: Callable[..., Any], *arguments: Any) -> None:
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
        x, layer = input.to(self.dtype), self.norms[index]
        output = self.normalize(index, x) if x.numel() else normalize_with(layer, x, *source_statistics(layer, x.dtype))
        return output.to(input.dtype)

    def _placement(self) -> tuple[torch.device, torch.dtype]:
        like = self.norms[0].running_mean if self.norms else next(self.module.parameters(), torch.empty(0))
        return like.device, torch.promote_types(like.dtype, torch.float32)

    def _identity(self) -> list[Any]:
        return [
            type(self).__name__,
            {name: len(layer.running_mean) for name, layer in zip(self.named_layers, self.norms, strict=False)},
        ]
