"""The arguments of a module's call."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from pura.tta.parts.nested import map_tensors


@dataclass(frozen=True)
class Call:
    """The arguments of one call of the adapted module. The first is its input, which methods augment or remember."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @property
    def input(self) -> Tensor:
        return next(iter((*self.args, *self.kwargs.values())))

    def detach(self) -> "Call":
        """The same call with its graph cut, which keeps gradients out of whatever made the arguments."""
        return Call(*map_tensors(detached, (self.args, self.kwargs)))

    def with_input(self, x: Tensor) -> "Call":
        """The same call with another first argument."""
        if self.args:
            return Call((x, *self.args[1:]), self.kwargs)
        return Call((), self.kwargs | {next(iter(self.kwargs)): x})


def detached(value: Tensor) -> Tensor:
    """A tensor without history that autograd may use, also if `value` was made in inference mode."""
    return value.clone() if value.is_inference() else value.detach()
