"""Telling whether a sequence's frames are still those that a result was made from."""

import hashlib
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from pura.datasets.sequence import Sequence
from pura.media.images import ImageLoader
from pura.media.tree import Entry
from pura.media.video import Video


class _ReadFile(NamedTuple):
    """A file whose bytes are in memory, for an image loader."""

    path: Entry
    content: bytes

    def read_bytes(self) -> bytes:
        return self.content

    def __str__(self) -> str:
        return str(self.path)


class Fingerprint:
    """Two digests of a sequence's files.

    The `stamp` covers their sizes and times, and takes no reading. The `checksum` covers their bytes, so it survives
    copying and packing. Images that are loaded through `noting` are not read again for it.
    """

    def __init__(self, sequence: Sequence) -> None:
        self._files = [file for files in sequence.files() for file in files]
        self._videos = [stream.path for stream in sequence.streams.values() if isinstance(stream, Video)]
        self._checksums: dict[str, int] = {}
        states = [file.stat() for file in self._files]
        self.stamp = _digest([(state.st_size, state.st_mtime_ns, state.st_ctime_ns) for state in states])

    def noting(self, load: ImageLoader) -> ImageLoader:
        """The loader, made to note each image's checksum. Videos bypass a loader, so they are read here."""
        self._read(self._videos)

        def load_and_note(path: Entry) -> np.ndarray:
            content = path.read_bytes()
            self._checksums[str(path)] = zlib.crc32(content)
            return load(cast(Entry, _ReadFile(path, content)))

        return load_and_note

    def checksum(self) -> str:
        self._read(self._files)
        return _digest([self._checksums[str(file)] for file in self._files])

    def _read(self, files: list[Entry] | list[Path]) -> None:
        for file in files:
            if str(file) not in self._checksums:
                self._checksums[str(file)] = crc_of([file])


def crc_of(files: list[Entry]) -> int:
    """The CRC-32 of the files' bytes, one file after the other."""
    checksum = 0
    for file in files:
        for block in _blocks_of(file):
            checksum = zlib.crc32(block, checksum)
    return checksum


def _blocks_of(file: Entry) -> Iterator[bytes]:
    if not isinstance(file, Path):
        yield file.read_bytes()
        return
    with file.open("rb") as opened:
        while block := opened.read(2**20):
            yield block


def _digest(values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]
