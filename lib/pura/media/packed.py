"""A data set packed in LMDB: the same tree of files, so every reader works on it unchanged."""

import json
import os
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import lmdb

from pura.errors import PuraError, check_format
from pura.media.tree import IMAGE_SUFFIXES, Entry
from pura.progress import progress

FORMAT = 1
_FILES_PER_COMMIT = 256
_readers: dict[Path, tuple[int, Any]] = {}


@dataclass(frozen=True)
class PackedEntry:
    """A file or folder inside an LMDB."""

    database: Path
    key: str
    name: str

    def is_dir(self) -> bool:
        return self._get("folder") is not None

    def iterdir(self) -> Iterator["PackedEntry"]:
        return (self / name for name in json.loads(self._require("folder")))

    def read_bytes(self) -> bytes:
        return self._require("file")

    def stat(self) -> SimpleNamespace:
        size, modified = map(int, self._require("stamp").split())
        return SimpleNamespace(st_size=size, st_mtime_ns=modified, st_ctime_ns=modified)

    def __truediv__(self, name: str) -> "PackedEntry":
        key = posixpath.normpath(posixpath.join(self.key, name))
        return PackedEntry(self.database, key, posixpath.basename(key))

    def __str__(self) -> str:
        return f"{self.database}:{self.key}"

    def _get(self, kind: str) -> bytes | None:
        with _reader(self.database).begin() as transaction:
            return transaction.get(_key(kind, self.key))

    def _require(self, kind: str) -> bytes:
        content = self._get(kind)
        if content is None:
            raise PuraError(f"{self}: no such {kind} in the database; run pura pack again")
        return content


def default_database(data_dir: Path) -> Path:
    """Where `pura pack` puts a folder's LMDB."""
    return data_dir.with_name(data_dir.name + ".lmdb")


def open_packed(data_dir: Path) -> Entry:
    """The root of the database at `data_dir`, or of the one that `pack` put beside it."""
    database = data_dir if (data_dir / "data.mdb").exists() else default_database(data_dir)
    if not (database / "data.mdb").exists():
        raise PuraError(f"{database}: no LMDB here; make it with pura pack --data_dir {data_dir}")
    with _reader(database).begin() as transaction:
        record = json.loads(transaction.get(b"pura", b"{}"))
    if not record.get("complete"):
        raise PuraError(f"{database}: not a finished pura database; run pura pack to complete it")
    check_format(record["format"], FORMAT, database)
    return PackedEntry(database, ".", record["name"])


def pack(data_dir: Path, database: Path) -> int:
    """Copy images and text files into `database`, skipping those it holds unchanged. Returns the number copied."""
    listings = _listings(data_dir)
    files = [posixpath.normpath(f"{folder}/{name}") for folder, (_, names) in listings.items() for name in names]
    if not files:
        raise PuraError(f"{data_dir}: no images or labels to pack; check --data_dir")
    stats = {name: (data_dir / name).stat() for name in files}
    stamps = {name: f"{stat.st_size} {stat.st_mtime_ns}".encode() for name, stat in stats.items()}
    room = 3 * sum(stat.st_size + 8192 for stat in stats.values()) + 2**26
    record = {"format": FORMAT, "name": data_dir.name, "complete": False}
    database.mkdir(parents=True, exist_ok=True)
    _close_reader(database)
    try:
        with _open(database, map_size=room) as environment:
            with environment.begin(write=True) as transaction:
                earlier = json.loads(transaction.get(b"pura", b"{}"))
                if environment.stat()["entries"] and earlier.get("name") != data_dir.name:
                    raise PuraError(f"{database}: holds other data than {data_dir.name}; choose another --output")
                check_format(earlier.get("format", FORMAT), FORMAT, database)
                todo = [name for name in files if transaction.get(_key("stamp", name)) != stamps[name]]
                transaction.put(b"pura", json.dumps(record).encode())
            for start in progress(range(0, len(todo), _FILES_PER_COMMIT), "packing", unit="batch"):
                with environment.begin(write=True) as transaction:
                    for name in todo[start : start + _FILES_PER_COMMIT]:
                        transaction.put(_key("file", name), (data_dir / name).read_bytes())
                        transaction.put(_key("stamp", name), stamps[name])
            with environment.begin(write=True) as transaction:
                for folder, (subfolders, names) in listings.items():
                    transaction.put(_key("folder", folder), json.dumps(subfolders + names).encode())
                transaction.put(b"pura", json.dumps(record | {"complete": True}).encode())
    except lmdb.Error as error:
        raise PuraError(f"{database}: {error}; free some space and run the command again to resume") from None
    return len(todo)


def _listings(data_dir: Path) -> dict[str, tuple[list[str], list[str]]]:
    listings = {}
    for folder, subfolders, names in os.walk(data_dir, followlinks=True):
        # A link to a folder that this walk has come through would repeat for ever.
        above = {parent.resolve() for parent in (Path(folder), *Path(folder).parents)}
        subfolders[:] = sorted(
            name for name in subfolders if name[0] != "." and Path(folder, name).resolve() not in above
        )
        kept = sorted(name for name in names if name.lower().endswith((*IMAGE_SUFFIXES, ".txt", ".label", ".yaml")))
        listings[Path(folder).relative_to(data_dir).as_posix()] = list(subfolders), kept
    return listings


def _key(kind: str, name: str) -> bytes:
    return os.fsencode(f"{kind}:{name}")


def _reader(database: Path) -> Any:
    """This process's handle on a database. LMDB forbids a second one, and using one across a fork."""
    if database not in _readers or _readers[database][0] != os.getpid():
        _close_reader(database)
        try:
            _readers[database] = os.getpid(), _open(database, readonly=True, lock=False, readahead=False)
        except lmdb.Error as error:
            raise PuraError(f"{error}; delete the database and run pura pack again") from None
    return _readers[database][1]


def _open(database: Path, **options: Any) -> Any:
    environment = lmdb.open(str(database), **options)
    # Reading past the end of a mapped file kills the process.
    if (database / "data.mdb").stat().st_size < (environment.info()["last_pgno"] + 1) * environment.stat()["psize"]:
        environment.close()
        raise PuraError(f"{database}: cut short; copy it again, or delete it and run pura pack")
    return environment


def _close_reader(database: Path) -> None:
    if database in _readers:
        _readers.pop(database)[1].close()
