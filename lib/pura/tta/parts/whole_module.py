"""The base of methods that read the module's output, and so take over its whole call."""

import contextlib
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor, nn

from pura.errors import PuraError
from pura.tta.adapter import Adapter
from pura.tta.parts.call import Call
from pura.tta.parts.nested import map_tensors
from pura.tta.parts.own_forward import forward_of
from pura.tta.traits import Traits

_USUAL_NAMES = ("logits", "score_map", "cls")
_locks: "weakref.WeakKeyDictionary[Adapter, threading.RLock]" = weakref.WeakKeyDictionary()  # a lock cannot be copied


def logits_in(output: Any, entry: str | int | None) -> Tensor:
    """The given entry of the output; else the output itself, its entry with a usual name, or its first."""
    entries = output._asdict() if hasattr(output, "_asdict") and not isinstance(entry, int) else output
    try:
        if entry is not None:
            output = entries[entry]
        elif isinstance(entries, Mapping):
            output = entries[next(name for name in (*_USUAL_NAMES, *entries) if name in entries)]
        elif isinstance(entries, tuple | list):
            output = entries[0]
    except (LookupError, TypeError, StopIteration):
        output = None
    if not isinstance(output, Tensor):
        raise PuraError("cannot find logits in the module's output; give their name or place with logits=")
    return output


def is_score_map(values: Tensor) -> bool:
    """One channel that has passed a sigmoid, as the heads of OSTrack's family return it."""
    return values.ndim == 4 and values.shape[1] == 1 and not ((values < 0) | (values > 1)).any()


def entropy(logits: Tensor) -> Tensor:
    """The entropy of each row of N × classes logits, in nats."""
    return -(logits.softmax(1) * logits.log_softmax(1)).sum(1)


@dataclass(eq=False, repr=False)
class WholeModule(Adapter):
    """An adapter that reads the module's output. A subclass overrides `step`.

    Attributes:
        logits: Where the output has its logits: a name, a place or a function. By default they are looked for.
        seed: Of `self.generator`, from which the method draws its random numbers.
    """

    logits: Callable[[Any], Tensor] | int | str | None = None
    seed: Annotated[int, Field(ge=0)] = 0
    sigmoid: bool | None = field(default=None, kw_only=True)  # whether the logits have passed one

    declared = Traits(is_static=False)

    def prepare(self) -> None:
        self.generator = torch.Generator().manual_seed(self.seed)

    def attach(self) -> None:
        super().attach()
        self._inner = forward_of(self.module)
        self.shadow(self.module, self._forward)

    def step(self, call: Call) -> Any:
        """Adapt on one call, and return the module's output from before the adaptation."""
        return self.run(call)

    def run(self, call: Call, weights: dict[str, Tensor] | None = None) -> Any:
        """The module's output, with `weights` in place of its own for this call."""
        if not weights:
            return self._inner(*call.args, **call.kwargs)
        return torch.func.functional_call(
            _Holder(self.module, self._inner),
            {f"module.{name}": value for name, value in weights.items()},
            call.args,
            call.kwargs,
        )

    def raw_logits(self, output: Any) -> Tensor:
        return self.logits(output) if callable(self.logits) else logits_in(output, self.logits)

    def scores(self, output: Any) -> Tensor:
        """Logits as samples × classes. A score map is one sample whose classes are its cells."""
        values = self.raw_logits(output).to(self.dtype)
        passed_sigmoid = self.sigmoid
        if passed_sigmoid is None:
            passed_sigmoid = not callable(self.logits) and is_score_map(values)
        if passed_sigmoid:
            values = values.logit(1e-6)
        return values.flatten(1)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"generator": self.generator.get_state()}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        super().load_state_dict(saved)
        self.generator.set_state(saved["generator"].cpu())

    @contextlib.contextmanager
    def stepping(self) -> Iterator[None]:
        """Turns gradients on, and lets in one thread at a time, since a step swaps the module's weights."""
        with _locks.setdefault(self, threading.RLock()), torch.inference_mode(False), torch.enable_grad():
            yield

    def _forward(self, *args: Any, **kwargs: Any) -> Any:
        with self.stepping():
            self.follow_module()
            call = Call(args, kwargs).detach()
            is_empty = isinstance(call.input, Tensor) and not call.input.numel()
            output = map_tensors(Tensor.detach, self.run(call) if is_empty else self.step(call))
        return map_tensors(_refusing_backward, output) if self.module.training and torch.is_grad_enabled() else output


class _Holder(nn.Module):
    """Lets `functional_call` reach the module's weights without calling it, which would fire its hooks again."""

    def __init__(self, module: nn.Module, forward: Callable[..., Any]) -> None:
        super().__init__()
        self.module, self.forward = module, forward


def _refusing_backward(output: Tensor) -> Tensor:
    def refuse(gradient: Tensor) -> None:
        raise PuraError("this method takes its own gradient steps; call remove() on the adapter before you train")

    if output.is_floating_point():
        output = output.requires_grad_().clone()
        output.register_hook(refuse)
    return output
