"""An encoder's own options: its annotated class attributes that have a value."""

import inspect
import typing
from collections.abc import Mapping
from typing import Any

from pydantic import TypeAdapter, ValidationError

from pura.errors import PuraError, explain, unknown


def checked_options(kind: type, base: type, given: Mapping[str, Any]) -> dict[str, Any]:
    """The `given` values as the types that `kind` declares. Raises `PuraError` for another name or value.

    The attributes of `base` are no options.
    """
    own_classes = [parent for parent in kind.__mro__ if parent not in base.__mro__]
    annotated = {name for parent in own_classes for name in inspect.get_annotations(parent)}
    options = {name for name in annotated if hasattr(kind, name) and not hasattr(base, name)}
    options -= inspect.get_annotations(base).keys()
    checked = {}
    for name, value in given.items():
        if not options:
            raise PuraError(f"model.options.{name}: this encoder has no options; leave it out")
        if name not in options:
            raise unknown("key of model.options", name, options)
        try:
            checked[name] = TypeAdapter(typing.get_type_hints(kind, include_extras=True)[name]).validate_python(value)
        except ValidationError as error:
            raise PuraError(f"model.options.{name}{explain(error.errors()[0])}") from None
    return checked
