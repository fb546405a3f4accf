"""Comparing the settings of a run with those of an earlier one."""

import hashlib
from pathlib import Path
from typing import Any

_DEFAULT = "the default"


def first_difference(earlier: dict[str, Any], now: dict[str, Any], prefix: str = "") -> str | None:
    """Describe one setting that differs, or return None.

    Records leave out what is at its default, so that an option added by a later release is no difference.
    """
    for key in sorted(earlier.keys() | now.keys()):
        before, after = earlier.get(key, _DEFAULT), now.get(key, _DEFAULT)
        if isinstance(before, dict) and isinstance(after, dict):
            difference = first_difference(before, after, f"{prefix}{key}.")
            if difference:
                return difference
        elif before != after:
            return f"{prefix}{key} was {before}, now {after}"
    return None


def file_digest(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()[:16]
