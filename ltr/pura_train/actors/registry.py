"""Users' actors, by the name that `train.stage1.actor` or `train.stage2.actor` gives."""

from collections.abc import Callable
from typing import TypeVar

from pura.errors import PuraError
from pura.registry import Registry
from pura_train.actors.base import Actor

Kind = TypeVar("Kind", bound=type[Actor])
ACTORS = Registry[type[Actor]]("actor", {})


def register_actor(name: str) -> Callable[[Kind], Kind]:
    """Returns a class decorator that makes an `Actor` a value of a stage's `actor`."""

    def register(actor: Kind) -> Kind:
        if not (isinstance(actor, type) and issubclass(actor, Actor)):
            raise PuraError(f"{name}: an actor is a subclass of pura_train.Actor")
        ACTORS.add(name, actor)
        return actor

    return register
