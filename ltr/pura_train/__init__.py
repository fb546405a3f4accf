"""Training of the two-stage baseline tracker.

The names that plugins use are imported on first use, so that `pura-train --help` need not load torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pura_train.actors.base import Actor, Outcome
    from pura_train.actors.box import BoxActor
    from pura_train.actors.registry import register_actor
    from pura_train.actors.score import ScoreActor
    from pura_train.data.items import StillItem
    from pura_train.data.kinds.registry import register_data
    from pura_train.train_settings.pura import Settings, run

_HOMES = {
    "Actor": "actors.base",
    "Outcome": "actors.base",
    "BoxActor": "actors.box",
    "register_actor": "actors.registry",
    "ScoreActor": "actors.score",
    "StillItem": "data.items",
    "register_data": "data.kinds.registry",
    "Settings": "train_settings.pura",
    "run": "train_settings.pura",
}
__all__ = [
    "Actor",
    "BoxActor",
    "Outcome",
    "ScoreActor",
    "Settings",
    "StillItem",
    "register_actor",
    "register_data",
    "run",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pura_train' has no attribute {name!r}")
    return getattr(importlib.import_module(f"pura_train.{_HOMES[name]}"), name)
