"""`run.json`, which says what made the results in a folder."""

from pathlib import Path
from typing import Any

from pura import migrations
from pura.files import read_record

FORMAT = 2
FILE = "run.json"


def read_run_record(folder: Path) -> dict[str, Any]:
    """The sections of a `Record`, with the `batch` size and what it was `made_with`. Empty if there is no file."""
    path = folder / FILE
    return migrations.run_record(read_record(path, FORMAT)) if path.exists() else {}
