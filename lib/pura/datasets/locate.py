"""Finding the data folder from a flag, the environment or the recorded paths."""

import os
from pathlib import Path

from pura.errors import PuraError
from pura.local_paths import local_paths
from pura.media.tree import Entry, children


def data_folder(data_dir: str | Path | None, dataset: str | None = None) -> Path:
    """`data_dir`, else the folder that the environment or `pura paths` names; in it, the one named after `dataset`."""
    dataset = dataset and dataset.partition("_")[0]  # a benchmark's parts lie in one folder
    given = data_dir or folder_of_dataset(dataset) or os.environ.get("PURA_DATA_DIR") or local_paths().data_dir
    if not given:
        raise PuraError("no data folder; give --data_dir, set PURA_DATA_DIR, or record it with pura paths")
    folder = Path(os.path.abspath(Path(given).expanduser()))  # noqa: PTH100  (resolve() would rename a linked sequence)
    entries = children(folder) if dataset and folder.is_dir() else {}
    inner = next((entry for name, entry in entries.items() if name.replace("-", "") == str(dataset).lower()), None)
    return folder / inner.name if inner is not None and inner.is_dir() else folder


def folder_of_dataset(dataset: str | None) -> str | None:
    """$PURA_<DATASET>_DIR, else the folder that is recorded for this data set alone."""
    if dataset is None:
        return None
    return os.environ.get(f"PURA_{dataset.upper()}_DIR") or local_paths().datasets.get(dataset)


def open_data(data_dir: str | Path | None, dataset: str | None = None, use_lmdb: bool = False) -> Entry:
    """A data set's root: the given folder, the recorded one, or their LMDB."""
    folder = data_folder(data_dir, dataset)
    if use_lmdb:
        from pura.media.packed import open_packed

        return open_packed(folder)
    if not folder.is_dir():
        raise PuraError(f"{folder}: no such folder; check --data_dir")
    return folder
