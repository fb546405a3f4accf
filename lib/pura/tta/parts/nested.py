"""Tensors inside the tuples, lists and dicts that modules take and return."""

import copy
from collections.abc import Callable
from typing import Any

from torch import Tensor


def map_tensors(function: Callable[..., Tensor], first: Any, *others: Any) -> Any:
    """`first` with each tensor replaced by `function` of it and of those in the same place in `others`."""
    if isinstance(first, Tensor):
        return function(first, *others)
    if isinstance(first, dict):
        mapped = copy.copy(first)
        for key, value in first.items():
            mapped[key] = map_tensors(function, value, *(other[key] for other in others))
        return mapped
    if isinstance(first, tuple | list):
        items = [map_tensors(function, *same) for same in zip(first, *others, strict=True)]
        return type(first)(*items) if hasattr(first, "_fields") else type(first)(items)
    return first
