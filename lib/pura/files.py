"""Atomic writing, text decoding, and the files that ship with the package."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pura.errors import PuraError, check_format


@contextlib.contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # The suffix stays, since video and plot writers choose their format by it.
    scratch = path.with_name(f".{path.stem}.{os.getpid()}.part{path.suffix}")
    try:
        yield scratch
        scratch.replace(path)
    except OSError as error:
        raise PuraError(f"{path}: cannot write ({error.strerror}); free some space or choose another folder") from None
    finally:
        scratch.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes | memoryview) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def decode(content: bytes, source: object) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise PuraError(f"{source}: not UTF-8 text; save it as UTF-8") from None


def read_record(path: Path, version: int) -> dict[str, Any]:
    """Read one of our own JSON files, refusing a format newer than `version`."""
    try:
        record = json.loads(path.read_bytes())
        check_format(record["format"], version, path)
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError):
        raise PuraError(f"{path}: damaged, or not written by pura; delete it or choose another folder") from None
    return dict(record)


def bundled(relative: str) -> Path:
    """A file under experiments/ or pretrained/: in the checkout, or inside the package once it is a wheel."""
    package = Path(__file__).resolve().parent
    installed = package / "bundled"
    return (installed if installed.is_dir() else package.parents[1]) / relative
