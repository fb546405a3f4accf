"""The table of names that methods, benchmarks, encoders, actors and kinds of data each have."""

import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from pura.errors import PuraError, unknown

Entry = TypeVar("Entry")


class Registry(dict[str, Entry]):
    """Entries by their lower-case names.

    Args:
        kind: What an entry is called in a message, such as "data set".
        entries: Those that ship with the package.
        code_of: The class or function behind an entry.
    """

    def __init__(
        self, kind: str, entries: Mapping[str, Entry], code_of: Callable[[Entry], Any] = lambda entry: entry
    ) -> None:
        super().__init__(entries)
        self.kind = kind
        self.code_of = code_of

    def named(self, name: str) -> Entry:
        """The entry of a name in any letter case. Raises `PuraError`, with the nearest name, for an unknown one."""
        if name.lower() in self:
            return self[name.lower()]
        problem = unknown(self.kind, name, self) if self else f"unknown {self.kind} {name!r}"
        raise PuraError(f"{problem} (for your own, name its file with --plugin)")

    def add(self, name: str, entry: Entry) -> None:
        """Adds a plugin's entry. Raises `PuraError` if its name is taken or cannot be typed."""
        self.check_is_free(name, self.code_of(entry))
        self[name.lower()] = entry

    def check_is_free(self, name: str, code: Any) -> None:
        """The same `code` may come again under its name, when its file is imported anew."""
        if not re.fullmatch(r"[\w.-]+", name):
            raise PuraError(f"{name!r} cannot be typed as a name; use letters, digits and underscores")
        if name.lower() not in self:
            return
        taken = self.code_of(self[name.lower()])
        if (taken.__module__, taken.__qualname__) != (code.__module__, code.__qualname__):
            raise PuraError(f"the name {name} is taken by {taken.__module__}.{taken.__qualname__}; choose another")
