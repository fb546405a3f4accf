"""Finding normalisation layers of every kind, and the arithmetic that methods share."""

import math
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from pura.errors import PuraError, some

Layer = Any  # the frozen kinds share no base class with nn.BatchNorm2d
_AFFINE_NORMS = nn.LayerNorm | nn.GroupNorm


def find_layers(module: nn.Module, patterns: str | Iterable[str], with_affine_norms: bool = False) -> dict[str, Layer]:
    """Layers whose name, or a parent's, matches a shell-style pattern. Those with running statistics come first."""
    found = {name: layer for name, layer in module.named_modules() if has_statistics(layer)}
    if with_affine_norms:
        found |= {name: layer for name, layer in module.named_modules() if isinstance(layer, _AFFINE_NORMS)}
    kinds = "BatchNorm layer" + (", LayerNorm or GroupNorm" if with_affine_norms else " with running statistics")
    if not found:
        raise PuraError(f"{type(module).__name__} has no {kinds}, so nothing can adapt")
    chosen: set[str] = set()
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        matches = {name for name in found if fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}.*")}
        if not matches:
            raise PuraError(f"no BatchNorm layer matches {pattern!r}; the layers are {some(found, 8)}")
        chosen |= matches
    if not chosen:
        raise PuraError("the list of layers is empty; give at least one pattern")
    return {name: layer for name, layer in found.items() if name in chosen}


def has_statistics(layer: nn.Module) -> bool:
    """Whether a layer is a BatchNorm of some kind, with running statistics."""
    stored = all(isinstance(getattr(layer, name, None), Tensor) for name in ("running_mean", "running_var"))
    return stored and "InstanceNorm" not in type(layer).__name__


def is_plain(layer: Layer) -> bool:
    """Whether its `forward` is torch's own, and so does nothing but normalise."""
    return "forward" not in vars(layer) and type(layer).forward in (nn.BatchNorm2d.forward, nn.SyncBatchNorm.forward)


def values_per_channel(x: Tensor) -> int:
    """How many values of an N × C × ... input each channel's statistics are taken over."""
    return x.numel() // x.shape[1]


def reduced_axes(x: Tensor) -> list[int]:
    """All axes of an N × C × ... input but the channels'."""
    return [0, *range(2, x.ndim)]


def moments(x: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the mean and the biased variance of each channel of an N × C × ... `x`, without gradient."""
    x = x.detach() if x.requires_grad else x
    if torch.compiler.is_compiling() or not (x.is_cpu or x.is_cuda):
        variance, mean = torch.var_mean(x, reduced_axes(x), correction=0)
        return mean, variance
    if x.is_cpu and x.shape[0] == 1:
        mean, variance = moments_of_each(x)
        return mean[0], variance[0]
    # Channels first, the sums come out the same on any number of threads.
    return torch.batch_norm_update_stats(x.contiguous(), None, None, 0.0)


def moments_of_each(x: Tensor) -> tuple[Tensor, Tensor]:
    """Returns each sample's mean and biased variance of an N × C × ... `x`, each N × C, without gradient."""
    x = x.detach() if x.requires_grad else x
    if torch.compiler.is_compiling() or not x.is_cpu:
        variance, mean = torch.var_mean(x.reshape(*x.shape[:2], -1), 2, correction=0)
        return mean, variance
    # On a CPU, only GroupNorm's kernel finds both in one vectorised pass.
    count, channels = x.shape[:2]
    positions = x.numel() // (count * channels)
    _, mean, inverse = torch.native_group_norm(x.contiguous(), None, None, count, channels, positions, channels, 0.0)
    return mean, inverse.square_().reciprocal_()


def all_finite(*values: Tensor) -> Tensor:
    """Whether all values are finite. It is a tensor, to spare a device synchronisation."""
    return torch.stack([value.detach().sum() for value in values]).sum().abs() < math.inf


def epsilon(layer: Layer) -> float:
    """What a layer adds to the variance."""
    return getattr(layer, "eps", 1e-5)  # OSTrack's frozen layer has it written into its forward


def affine(layer: Layer, dtype: torch.dtype) -> tuple[Tensor | None, Tensor | None]:
    """A layer's scale and shift in this precision, each None if it has none."""
    weight, bias = getattr(layer, "weight", None), getattr(layer, "bias", None)
    if weight is None or weight.dtype == dtype:
        return weight, bias
    return weight.to(dtype), None if bias is None else bias.to(dtype)


def source_statistics(layer: Layer, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """Returns a BatchNorm `layer`'s running mean and variance from the checkpoint, each of shape (C,), in `dtype`."""
    return layer.running_mean.detach().to(dtype), layer.running_var.detach().to(dtype)


def normalize_with(layer: Layer, x: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
    """Applies a BatchNorm `layer` to an N × C × ... `x`, with the given statistics.

    `mean` and `variance` have the shape (C,), or N × C for each sample's own. They may carry gradient.
    """
    weight, bias = affine(layer, x.dtype)
    if mean.ndim == 1 and not (mean.requires_grad or variance.requires_grad):
        return torch.batch_norm(x, weight, bias, mean, variance, False, 0.0, epsilon(layer), False)
    scale, shift = scale_and_shift(layer, mean, variance)
    if mean.ndim == 1:  # as BatchNorm's own scale and shift, whose gradients take one pass over the features
        return torch.batch_norm(x, scale, shift, torch.zeros_like(mean), torch.ones_like(mean), False, 0.0, 0.0, False)
    spread = (..., *[None] * (x.ndim - 2))
    return torch.addcmul(shift[spread], x, scale[spread])


def scale_and_shift(layer: Layer, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
    """The factor and the offset that normalise with these statistics and apply the layer's own."""
    weight, bias = affine(layer, mean.dtype)
    scale = (variance + epsilon(layer)).rsqrt() * (1 if weight is None else weight)
    return scale, (0 if bias is None else bias) - mean * scale


def normalize_by_batch(layer: Layer, x: Tensor) -> Tensor:
    """Applies a BatchNorm `layer` to an N × C × ... `x`, with the statistics of that batch.

    With one value a channel there is no variance, so the checkpoint's statistics serve.
    """
    if values_per_channel(x) < 2:
        return normalize_with(layer, x, *source_statistics(layer, x.dtype))
    weight, bias = affine(layer, x.dtype)
    return functional.batch_norm(x, None, None, weight, bias, training=True, eps=epsilon(layer))


def refuse_compiled(module: nn.Module) -> None:
    """Raises `PuraError` for a module whose graph is fixed. It never calls its layers, so nothing would adapt."""
    has_fixed_graph = any(isinstance(part, torch.jit.ScriptModule) for part in module.modules())
    graph = getattr(module, "graph", None) if isinstance(module, torch.fx.GraphModule) else None
    if graph is not None:
        has_fixed_graph |= not any(node.op == "call_module" and "guard" not in node.name for node in graph.nodes)
    if has_fixed_graph:
        raise PuraError(
            "a traced, scripted or exported module runs a fixed graph, whose layers cannot adapt; "
            "adapt the module that it was made from"
        )
