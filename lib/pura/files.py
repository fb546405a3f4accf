"""Atomic writing, text decoding, and the files that ship with the package."""

import contextlib
import errno
import json
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from pura.errors import PuraError, check_format


@contextlib.contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # The suffix stays, since video and plot writers choose their format by it.
    scratch = path.with_name(f".{path.stem}.{secrets.token_hex(4)}.part{path.suffix}")
    try:
        yield scratch
        scratch.replace(path)
    except OSError as error:
        raise cannot_write(path, error) from None
    finally:
        scratch.unlink(missing_ok=True)


def cannot_write(path: Path, error: OSError) -> PuraError:
    """The error for a failed write, with its fix."""
    fix = (
        "free some space or choose another folder"
        if error.errno in (errno.ENOSPC, errno.EDQUOT)
        else "choose another path"
    )
    return PuraError(f"{path}: cannot write ({error.strerror or error}); {fix}")


@contextlib.contextmanager
def one_writer(folder: Path) -> Iterator[None]:
    """Keep other commands out of `folder`. Under torchrun, each rank has a lock of its own."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / f".lock{os.environ.get('RANK', '0')}").acquire(blocking=False)
    except filelock.Timeout:
        raise PuraError(f"{folder}: another command is writing here; wait for it, or choose another folder") from None
    with lock:
        yield


def write_bytes(path: Path, content: bytes | memoryview) -> None:
    """Writes a file atomically."""
    with atomic(path) as scratch:
        scratch.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    """Writes a UTF-8 file atomically."""
    write_bytes(path, text.encode())


def write_json(path: Path, value: Any) -> None:
    """Writes a JSON file atomically."""
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def read_text(path: Any, limit: int) -> str:
    """`path` may also lie in an LMDB."""
    if path.stat().st_size > limit:
        raise PuraError(f"{path}: over the limit of {limit // 1024} KB for such a file; check that it is the right one")
    try:
        return path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise PuraError(f"{path}: not UTF-8 text; save it as UTF-8") from None


def read_record(path: Path, version: int) -> dict[str, Any]:
    """Read one of our own JSON files, refusing a format newer than `version`."""
    try:
        record = json.loads(path.read_bytes())
        check_format(record["format"], version, path)
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError, RecursionError):
        raise PuraError(f"{path}: damaged, or not written by pura; delete it or choose another folder") from None
    return dict(record)


def bundled(relative: str) -> Path:
    """A file under experiments/ or pretrained/: in the checkout, or inside the package once it is a wheel."""
    package = Path(__file__).resolve().parent
    installed = package / "bundled"
    return (installed if installed.is_dir() else package.parents[1]) / relative
