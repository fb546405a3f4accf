"""The folders that `pura paths` has recorded for a workspace, as OSTrack's `local.py` holds them."""

from pathlib import Path

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from pura.errors import PuraError, check_format, explain
from pura.files import read_text, write_text
from pura.yaml_text import MAX_YAML_BYTES, parse_yaml

FILE_NAME = "pura.local.yaml"
FORMAT = 1
_DEFAULT_SAVE_DIR = Path("output")


class LocalPaths(BaseModel):
    """The content of a workspace's `pura.local.yaml`."""

    model_config = ConfigDict(extra="forbid")

    format: int = FORMAT
    data_dir: str | None = None  # holds a folder for each data set
    save_dir: str | None = None
    datasets: dict[str, str] = {}  # the folders of data sets that lie elsewhere


def read_local_paths(file: Path) -> LocalPaths:
    """Reads such a file. Its relative paths count from its own folder."""
    values = parse_yaml(read_text(file, MAX_YAML_BYTES), file) or {}
    if not isinstance(values, dict):
        raise PuraError(f"{file}: expected the keys data_dir, save_dir and datasets; delete it and run pura paths")
    if isinstance(values.get("format"), int):
        check_format(values["format"], FORMAT, file)
    try:
        typed = LocalPaths.model_validate({key: value for key, value in values.items() if value is not None})
    except ValidationError as error:
        raise PuraError(f"{file}: {explain(error.errors()[0])}; correct it, or delete it and run pura paths") from None

    def absolute(path: str) -> str:
        return str(file.parent.absolute() / Path(path).expanduser())

    return LocalPaths(
        data_dir=typed.data_dir and absolute(typed.data_dir),
        save_dir=typed.save_dir and absolute(typed.save_dir),
        datasets={name.lower(): absolute(path) for name, path in typed.datasets.items()},
    )


def write_local_paths(file: Path, paths: LocalPaths) -> None:
    """Writes such a file."""
    write_text(file, yaml.safe_dump(paths.model_dump(), sort_keys=False, allow_unicode=True))


def local_paths() -> LocalPaths:
    """What is recorded in the current folder, or else in the nearest one above it."""
    here = Path.cwd()
    for folder in (here, *here.parents):
        if (folder / FILE_NAME).is_file():
            return read_local_paths(folder / FILE_NAME)
    return LocalPaths()


def save_folder(save_dir: Path | None = None) -> Path:
    """The root of checkpoints, logs and results: `save_dir`, else the recorded one, else `output`."""
    return save_dir or Path(local_paths().save_dir or _DEFAULT_SAVE_DIR)
