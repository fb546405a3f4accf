"""The file that lets a killed stage go on as if nothing had happened."""

import io
from pathlib import Path
from typing import Any, Protocol

import torch

from pura.config import Stage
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


def read_progress(path: Path) -> dict[str, Any]:
    try:
        saved = read_torch_file(path)
        check_format(saved["format"], FORMAT, path)
    except (KeyError, TypeError, Unreadable):
        raise PuraError(f"{path}: damaged; delete it to train this stage from its start") from None
    return dict(saved)


def restore_progress(path: Path, settings: dict[str, Any], parts: dict[str, Stateful], stage: Stage) -> int:
    """The number of steps already taken."""
    if not path.exists():
        return 0
    saved = read_progress(path)
    earlier = {"fingerprint": settings["fingerprint"]} | saved["settings"]  # the first release kept none of the data
    epochs = earlier["stage"].get("epochs", type(stage)().epochs)
    if stage.epochs > epochs:
        if stage.schedule == "cosine":
            raise PuraError(
                f"{path}: its cosine schedule was laid over {epochs} epochs, and cannot be stretched; "
                "restore that number, or give this stage's weights to --init with another --save_dir"
            )
        earlier, settings = (one | {"stage": one["stage"] | {"epochs": 0}} for one in (earlier, settings))
    difference = first_difference(earlier, settings)
    if difference:
        raise PuraError(f"{path}: begun with other settings ({difference}); restore them, or use another --save_dir")
    for name, part in parts.items():
        part.load_state_dict(saved["states"][name])
    return saved["step"]
