"""The file that lets a killed stage go on as if nothing had happened."""

import io
from pathlib import Path
from typing import Any, Protocol

import torch

from pura.errors import PuraError, check_format
from pura.files import write_bytes
from pura.models.torch_files import Unreadable, read_torch_file
from pura.records import first_difference

FORMAT = 1


class Stateful(Protocol):
    def state_dict(self) -> Any: ...
    def load_state_dict(self, state: Any, /) -> Any: ...


def save_progress(path: Path, settings: dict[str, Any], step: int, parts: dict[str, Stateful]) -> None:
    states = {name: part.state_dict() for name, part in parts.items()}
    content = io.BytesIO()
    torch.save({"format": FORMAT, "settings": settings, "step": step, "states": states}, content)
    write_bytes(path, content.getbuffer())


def restore_progress(path: Path, settings: dict[str, Any], parts: dict[str, Stateful]) -> int:
    """The number of steps already taken."""
    if not path.exists():
        return 0
    try:
        saved = read_torch_file(path)
        check_format(saved["format"], FORMAT, path)
    except (KeyError, TypeError, Unreadable):
        raise PuraError(f"{path}: damaged; delete it to train this stage from its start") from None
    # The first release kept no fingerprint of the data.
    difference = first_difference({"fingerprint": settings["fingerprint"]} | saved["settings"], settings)
    if difference:
        raise PuraError(f"{path}: begun with other settings ({difference}); restore them, or use another --save_dir")
    for name, part in parts.items():
        part.load_state_dict(saved["states"][name])
    return saved["step"]
