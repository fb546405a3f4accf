"""Adapting a BatchNorm layer that has a `forward` of its own, without losing what else that does."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from pura.errors import PuraError
from pura.tta.norms import Layer, normalize_with, source_statistics

Normalize = Callable[[Tensor], Tensor]


def forward_of(part: nn.Module) -> Callable[..., Any]:
    """A module's present `forward`. Unlike a bound method, it does not turn into the adapter's when unpickled."""
    return vars(part).get("forward") or functools.partial(type(part).forward, part)


class OwnForward:
    """Runs the layer's code with its `batch_norm` call replaced. One that spells out the formula is replaced whole."""

    def __init__(self, name: str, layer: Layer) -> None:
        self.name = name
        self.layer = layer
        self.patched = vars(layer).get("forward")
        self.calls_batch_norm: bool | None = None

    def __call__(self, normalize: Normalize, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if self.calls_batch_norm is None:
            self.calls_batch_norm = self._examine(x, args, kwargs)
        if not self.calls_batch_norm:
            return normalize(x)
        with _Replacing(normalize):
            return self._run(x, *args, **kwargs)

    def _run(self, *args: Any, **kwargs: Any) -> Any:
        # A shallow copy in evaluation mode: in training mode, the layer would count batches.
        twin = copy.copy(self.layer)
        twin.training = False
        return self.patched(*args, **kwargs) if self.patched else type(twin).forward(twin, *args, **kwargs)

    @torch.no_grad()
    def _examine(self, like: Tensor, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        """Returns whether the layer calls `batch_norm`. Raises `PuraError` if replacing that changes its output."""

        def by_source(x: Tensor) -> Tensor:
            wide = x.to(torch.promote_types(x.dtype, torch.float32))
            return normalize_with(self.layer, wide, *source_statistics(self.layer, wide.dtype)).to(x.dtype)

        probe = 3 * torch.randn(like.shape, generator=torch.Generator().manual_seed(0)).to(like)
        with torch.random.fork_rng(devices=[]):  # for a layer with dropout
            expected = self._run(probe.clone(), *args, **kwargs)
        try:
            with torch.random.fork_rng(devices=[]), _Replacing(by_source) as replacing:
                found = self._run(probe.clone(), *args, **kwargs)
            tolerance = max(1e-4, 8 * torch.finfo(like.dtype).eps)
            torch.testing.assert_close(
                found if replacing.calls else by_source(probe),
                expected,
                rtol=tolerance,
                atol=tolerance,
                check_dtype=False,
            )
        except (AssertionError, RuntimeError, TypeError):
            kind = type(self.layer).__name__
            raise PuraError(
                f"layer {self.name or kind}: {kind} normalises in a way of its own; leave it out with layers=, "
                "or have it call torch.nn.functional.batch_norm"
            ) from None
        return replacing.calls > 0


class _Replacing(TorchFunctionMode):
    def __init__(self, normalize: Normalize) -> None:
        self.normalize = normalize
        self.calls = 0

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function not in (functional.batch_norm, torch.batch_norm):
            return function(*args, **kwargs or {})
        self.calls += 1
        return self.normalize(args[0] if args else kwargs["input"])
