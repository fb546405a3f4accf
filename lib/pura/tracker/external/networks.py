"""Finding the torch network inside an external tracker."""

import contextlib
import inspect
from collections.abc import Iterator
from operator import attrgetter
from typing import Any

from torch import nn

from pura.errors import PuraError
from pura.tta.norms import has_statistics

_HEADS = ("box_head", "ban_head", "rpn_head", "head")
_SEARCH_DEPTH = 3


def holds_network(tracker: Any) -> bool:
    """Whether a torch module lies among a tracker's attributes."""
    return any(_networks(tracker))


def part_to_adapt(tracker: Any, module: str | nn.Module | None, whole_network: bool) -> tuple[str, nn.Module]:
    """The attribute path and the module that adapt: the one named, or else the largest network or its head."""
    kind = type(tracker).__name__
    if isinstance(module, nn.Module):
        return "", module
    if module is not None:
        try:
            return module, attrgetter(module)(tracker)
        except AttributeError:
            raise PuraError(f"{kind} has no attribute {module}; name the module that should adapt") from None
    networks = dict(_networks(tracker))
    if not networks:
        raise PuraError(f"{kind} holds no torch module; use the method auto, or name a module with --module or module=")
    with contextlib.suppress(AttributeError):  # OSTrack's family, whatever else the tracker holds
        if not whole_network and any(map(has_statistics, tracker.network.box_head.modules())):
            return "network.box_head", tracker.network.box_head
    path = max(networks, key=lambda name: sum(value.numel() for value in networks[name].parameters()))
    if not whole_network:
        for head in _HEADS:
            for name, part in networks[path].named_modules():
                if name.rpartition(".")[2] == head and any(map(has_statistics, part.modules())):
                    return f"{path}.{name}".lstrip("."), part
    return path, networks[path]


def _networks(owner: Any, path: str = "", depth: int = _SEARCH_DEPTH) -> Iterator[tuple[str, nn.Module]]:
    if isinstance(owner, nn.Module):
        yield path, owner
    elif depth and not inspect.ismodule(owner) and not inspect.isclass(owner):
        for name, value in list(getattr(owner, "__dict__", {}).items()):
            yield from _networks(value, f"{path}.{name}".lstrip("."), depth - 1)
