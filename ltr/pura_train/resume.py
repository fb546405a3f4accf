"""The file that lets a killed stage go on as if nothing had happened."""

import io
from pathlib import Path
from typing import Any, Protocol

import torch

from pura import migrations
from pura.config import Stage
from pura.errors import PuraError, check_format
from pura.files import write_bytes
from pura.models.torch_files import Unreadable, read_torch_file
from pura.records import Record

FORMAT = 3


class Stateful(Protocol):
    """Something whose state the progress file keeps."""

    def state_dict(self) -> Any: ...
    def load_state_dict(self, state: Any, /) -> Any: ...


def save_progress(path: Path, record: Record, step: int, parts: dict[str, Stateful]) -> None:
    """Writes the state of the network, the optimiser and any other `parts` after `step` steps."""
    states = {name: part.state_dict() for name, part in parts.items()}
    content = io.BytesIO()
    torch.save({"format": FORMAT, **record.as_json(), "step": step, "states": states}, content)
    write_bytes(path, content.getbuffer())


def read_progress(path: Path) -> dict[str, Any]:
    """The sections of the stage's `Record`, its `step`, and the `states` of its parts."""
    try:
        saved = read_torch_file(path)
        check_format(saved["format"], FORMAT, path)
        return migrations.training_progress(saved)
    except (KeyError, TypeError, Unreadable):
        raise PuraError(f"{path}: damaged; delete it to train this stage from its start") from None


def restore_progress(path: Path, record: Record, parts: dict[str, Stateful], stage: Stage) -> int:
    """Loads the saved state into `parts`, if there is one. Returns the number of steps already taken."""
    if not path.exists():
        return 0
    saved = read_progress(path)
    earlier = Record.from_json(saved)
    epochs = earlier.settings["stage"].get("epochs", type(stage)().epochs)
    if stage.epochs > epochs:
        if stage.schedule == "cosine":
            raise PuraError(
                f"{path}: its cosine schedule was laid over {epochs} epochs, and cannot be stretched; "
                "restore that number, or give this stage's weights to --init with another --save_dir"
            )
        earlier, record = _without_epochs(earlier), _without_epochs(record)
    if difference := record.difference_from(earlier):
        fix = "restore them, use another --save_dir, or add --overwrite"
        raise PuraError(f"{path}: begun with other settings ({difference}); {fix}")
    for name, part in parts.items():
        part.load_state_dict(saved["states"][name])
    return saved["step"]


def _without_epochs(record: Record) -> Record:
    return record | Record({"stage": record.settings["stage"] | {"epochs": 0}})
