"""The base of methods that read the module's output, and so take over its whole call."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor

from pura.errors import PuraError
from pura.tta.adapter import Adapter
from pura.tta.norms import normalize_by_batch
from pura.tta.parts.nested import map_tensors


@dataclass(frozen=True)
class Call:
    """The arguments of one call of the module. The first is what gets augmented or remembered."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @property
    def input(self) -> Tensor:
        return next(iter((*self.args, *self.kwargs.values())))

    def detach(self) -> "Call":
        """Cutting the graph at the inputs keeps gradients out of whatever made them."""
        return Call(*map_tensors(_detach, (self.args, self.kwargs)))

    def with_input(self, x: Tensor) -> "Call":
        if self.args:
            return Call((x, *self.args[1:]), self.kwargs)
        return Call((), self.kwargs | {next(iter(self.kwargs)): x})


def first_tensor(output: Any) -> Tensor:
    """The output itself, its entry `logits`, or its first entry."""
    if isinstance(output, Mapping):
        output = output.get("logits", next(iter(output.values())))
    elif isinstance(output, tuple | list):
        output = output[0]
    if not isinstance(output, Tensor):
        raise PuraError("cannot find logits in the module's output; pass logits=lambda output: ...")
    return output


def entropy(logits: Tensor) -> Tensor:
    return -(logits.softmax(1) * logits.log_softmax(1)).sum(1)


@dataclass(eq=False, repr=False)
class WholeModule(Adapter):
    logits: Callable[[Any], Tensor] = first_tensor
    seed: Annotated[int, Field(ge=0)] = 0

    adapts_layers = True
    static_step = False

    def start(self) -> None:
        self.generator = torch.Generator().manual_seed(self.seed)
        self._stepping = False

    def attach(self) -> None:
        super().attach()
        self._inner = self.module.forward
        self.shadow(self.module, self._forward)

    def step(self, call: Call) -> Any:
        """Adapt on one call, and return the module's output from before the adaptation."""
        raise NotImplementedError

    def normalize(self, index: int, x: Tensor) -> Tensor:
        return normalize_by_batch(self.norms[index], x)

    def run(self, call: Call, weights: dict[str, Tensor] | None = None) -> Any:
        """The module's output, with `weights` in place of its own for this call."""
        if not weights:
            return self._inner(*call.args, **call.kwargs)
        return torch.func.functional_call(self.module, weights, call.args, call.kwargs)

    def scores(self, output: Any) -> Tensor:
        """Logits as samples × classes. A score map is one sample whose classes are its cells."""
        return self.logits(output).flatten(1).to(self.dtype)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"generator": self.generator.get_state()}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        super().load_state_dict(saved)
        self.generator.set_state(saved["generator"].cpu())

    @contextlib.contextmanager
    def stepping(self) -> Iterator[None]:
        """Gradients on, whatever mode the host is in."""
        self._stepping = True
        try:
            with torch.inference_mode(False), torch.enable_grad():
                yield
        finally:
            self._stepping = False

    def _forward(self, *args: Any, **kwargs: Any) -> Any:
        if self._stepping:  # functional_call comes back through here
            return self._inner(*args, **kwargs)
        self.follow_module()
        with self.stepping():
            output = self.step(Call(args, kwargs).detach())
        return map_tensors(Tensor.detach, output)


def _detach(value: Tensor) -> Tensor:
    return value.clone() if value.is_inference() else value.detach()
