"""Folders of data, on disk or packed in LMDB, behind the few methods of `Path` that readers need."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, Protocol

from pura.data.named_times import times_in

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff")


class Entry(Protocol):
    """A file or folder, on disk or in an LMDB."""

    @property
    def name(self) -> str: ...
    def is_dir(self) -> bool: ...
    def iterdir(self) -> Iterator["Entry"]: ...
    def read_bytes(self) -> bytes: ...
    def stat(self) -> Any: ...
    def __truediv__(self, name: str, /) -> "Entry": ...


def children(folder: Entry) -> dict[str, Entry]:
    """A folder's entries by lower-case name, without hidden ones."""
    return {entry.name.lower(): entry for entry in visible_entries(folder)}


def visible_entries(folder: Entry) -> list[Entry]:
    """A folder's entries, without hidden ones."""
    return [entry for entry in folder.iterdir() if not entry.name.startswith((".", "__MACOSX"))]


def image_names(folder: Entry) -> list[str]:
    """The images of a folder in the order of their times, or else of their numbers: v999 comes before v1000."""
    names = [entry.name for entry in visible_entries(folder) if entry.name.lower().endswith(IMAGE_SUFFIXES)]
    if times := times_in(names):
        return [name for _, name in sorted(zip(times, names, strict=True))]
    return sorted(names, key=lambda name: ([int(digits) for digits in re.findall(r"\d+", name)], name))


def frame_numbers(names: list[str]) -> list[int]:
    """The last number in each name."""
    return [int(([0] + re.findall(r"\d+", name.rpartition(".")[0]))[-1]) for name in names]


def gaps_in(names: list[str]) -> list[str]:
    """For each number missing from images that are otherwise counted one by one, the name before it."""
    steps = [later - earlier for earlier, later in pairwise(frame_numbers(names))]
    if not steps or min(steps) != 1 or sum(steps) > 1.5 * len(steps):
        return []
    return [name for name, step in zip(names, steps, strict=False) for _ in range(step - 1)]
