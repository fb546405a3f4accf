"""A review's address, which stays the same from one start to the next, so that an open page finds its way back."""

import contextlib
import hashlib
import os
import secrets
import socket
from pathlib import Path

from pura.errors import PuraError
from pura.files import write_text


def listen(folder: Path, port: int) -> tuple[socket.socket, str]:
    """A socket on loopback, and the secret in its address. With `port` 0 it takes the last one, or any free one."""
    note = _note_of(folder)
    last_port = 0
    token = secrets.token_urlsafe(18)
    with contextlib.suppress(OSError, ValueError):
        written_port, token = note.read_text().split()
        last_port = int(written_port)
    try:
        listener = socket.create_server(("127.0.0.1", port or last_port))
    except OSError as error:
        if port:
            raise PuraError(f"port {port}: {error.strerror}; choose another --port, or leave it out") from None
        listener = socket.create_server(("127.0.0.1", 0))
        token = secrets.token_urlsafe(18)  # whatever has the last port may be sent the last secret
    with contextlib.suppress(OSError, PuraError):  # without a home folder, the address is new each time
        note.parent.mkdir(0o700, parents=True, exist_ok=True)
        write_text(note, f"{listener.getsockname()[1]} {token}\n")
    return listener, token


def _note_of(folder: Path) -> Path:
    """The file that keeps a folder's address. It lies in the user's cache, since results are passed on."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache / "pura-review" / hashlib.sha256(os.fsencode(folder.resolve())).hexdigest()[:16]
