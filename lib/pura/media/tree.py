"""Folders of data, on disk or packed in LMDB, behind the few methods of `Path` that readers need."""

from collections.abc import Iterator
from typing import Any, Protocol

from pura.errors import PuraError
from pura.media.frame_names import in_order, two_kinds_in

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
    """The images of a folder, in order."""
    return in_order([entry.name for entry in visible_entries(folder) if entry.name.lower().endswith(IMAGE_SUFFIXES)])


def frame_names(folder: Entry) -> list[str]:
    """The images of one stream, in order. Raises `PuraError` if the folder holds those of two."""
    names = image_names(folder)
    if kinds := two_kinds_in(names):
        problem = f"it holds two streams, as {kinds[0]} and {kinds[1]} show"
        raise PuraError(f"{folder}: {problem}; move each stream's images into a folder of its own")
    return names
