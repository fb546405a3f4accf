"""Users' actors, by the name that `train.stage1.actor` or `train.stage2.actor` gives."""

from collections.abc import Callable
from typing import TypeVar

from pura.errors import PuraError, check_name_is_free, unknown
from pura_train.actors.base import Actor

Kind = TypeVar("Kind", bound=type[Actor])
ACTORS: dict[str, type[Actor]] = {}


def register_actor(name: str) -> Callable[[Kind], Kind]:
    """Returns a class decorator that makes an `Actor` a value of a stage's `actor`."""

    def register(actor: Kind) -> Kind:
        if not (isinstance(actor, type) and issubclass(actor, Actor)):
            raise PuraError(f"{name}: an actor is a subclass of pura_train.Actor")
        check_name_is_free(name, actor, ACTORS.get(name.lower()))
        ACTORS[name.lower()] = actor
        return actor

    return register


def actor_named(name: str) -> type[Actor]:
    """The class of a registered actor. Raises `PuraError` for an unknown one."""
    if not ACTORS:
        raise PuraError(f"unknown actor {name!r}; name the file that registers it with --plugin")
    if name.lower() not in ACTORS:
        raise unknown("actor", name, ACTORS)
    return ACTORS[name.lower()]
