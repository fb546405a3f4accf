"""Which parameters an experiment trains, by the name patterns of `train.parameters`."""

import fnmatch
from collections.abc import Sequence

from torch import nn

from pura.config import ParameterGroup
from pura.errors import PuraError, some


def group_of(name: str, groups: Sequence[ParameterGroup]) -> ParameterGroup | None:
    """The first group whose pattern fits a parameter's name. Without groups, every parameter trains as usual."""
    if not groups:
        return ParameterGroup(pattern="*")
    return next((group for group in groups if fnmatch.fnmatchcase(name, group.pattern)), None)


def is_trained(name: str, groups: Sequence[ParameterGroup]) -> bool:
    """Whether a parameter of this name belongs to a group with a rate."""
    group = group_of(name, groups)
    return group is not None and group.lr_factor != 0


def freeze_others(network: nn.Module, groups: Sequence[ParameterGroup]) -> None:
    """Freezes the parameters that no group trains. Raises `PuraError` for a pattern that fits none."""
    named = dict(network.named_parameters())
    for group in groups:
        if not any(fnmatch.fnmatchcase(name, group.pattern) for name in named):
            parts = dict.fromkeys(".".join(name.split(".")[:2]) + "*" for name in named)
            raise PuraError(f"train.parameters: no parameter fits {group.pattern}; try {some(parts)}")
    for name, parameter in named.items():
        if not is_trained(name, groups):
            parameter.requires_grad_(False)


def count_trainable(network: nn.Module) -> int:
    """The number of values in the parameters that are not frozen."""
    return sum(parameter.numel() for parameter in network.parameters() if parameter.requires_grad)
