"""The one exception that commands show without a traceback."""

import difflib
import reprlib
from collections.abc import Iterable, Mapping
from typing import Any


class PuraError(ValueError):
    """Bad input. The message is one line that names the file or option, and the fix."""

    def __init__(self, message: str) -> None:
        super().__init__("\\n".join(message.splitlines()))  # it may quote what the user typed


def unknown(kind: str, name: str, known: Iterable[str]) -> PuraError:
    """The error for a misspelt name, with the nearest valid one."""
    names = sorted(known)
    close = difflib.get_close_matches(name.lower(), names, n=1)
    return PuraError(f"unknown {kind} {name!r}; " + (f"did you mean {close[0]!r}?" if close else f"use {some(names)}"))


def needs_extra(what: str, extra: str) -> PuraError:
    """The error for a feature whose optional packages are not installed."""
    return PuraError(f"{what} needs the {extra} extra; in the checkout, run pip install '.[{extra}]'")


def some(names: Iterable[str], most: int = 20) -> str:
    """Names for a one-line message."""
    listed = list(names)
    return ", ".join(listed[:most]) + (f" and {len(listed) - most} more" if len(listed) > most else "")


def check_format(found: int, newest: int, source: object) -> None:
    """Raises `PuraError` for a file from a later release."""
    if found > newest:
        raise PuraError(f"{source}: format {found} is newer than this release reads ({newest}); upgrade pura-rgbt")


def explain(first: Mapping[str, Any]) -> str:
    """One of pydantic's errors as a line."""
    found = "" if isinstance(first["input"], dict) else f", not {reprlib.repr(first['input'])}"
    return f"{'.'.join(map(str, first['loc']))}: {first['msg'].removeprefix('Value error, ')}{found}"


def one_line(error: BaseException) -> str:
    """Any exception as one short line."""
    return " ".join(f"{type(error).__name__}: {error}".split())[:300]


def refuse_flags(values: Mapping[str, object], what: str) -> None:
    """Raises `PuraError` if any of these flags has a value, since it would have no effect on `what`."""
    for flag, value in values.items():
        if value:
            raise PuraError(f"--{flag} has no effect on {what}")
