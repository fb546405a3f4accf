"""The attribute tables that GTOT's and VTUAV's toolkits keep in MATLAB files."""

import io
import logging
from collections.abc import Collection

import numpy as np

from pura.errors import PuraError
from pura.media.tree import Entry

log = logging.getLogger(__name__)
_MAX_BYTES = 2**22


def read_attributes(path: Entry, names_key: str, attributes: Collection[str], names: list[str]) -> dict[str, set[str]]:
    """Which of `names` have each attribute, from a column of names and a column of flags for each."""
    from scipy.io import loadmat  # slow to import

    if path.stat().st_size > _MAX_BYTES:
        raise PuraError(
            f"{path}: over the limit of {_MAX_BYTES // 1024} KB for such a file; copy it from the toolkit again"
        )
    try:
        content = loadmat(io.BytesIO(path.read_bytes()), simplify_cells=True)
        columns = content.get("attrs", content)
        listed = [str(name).lower() for name in np.ravel(columns[names_key])]
        flags = {key: dict(zip(listed, np.ravel(columns[key]), strict=True)) for key in attributes}
    except Exception:  # scipy raises many kinds on a damaged file
        raise PuraError(f"{path}: not the toolkit's table of attributes; copy it from the toolkit again") from None
    if unlisted := [name for name in names if name.lower() not in listed]:
        message = "%s: %d of %d sequences, such as %s, are not among its names, such as %s, and get no attribute"
        log.warning(message, path, len(unlisted), len(names), unlisted[0], listed[0])
    return {key: {name for name in names if flags[key].get(name.lower())} for key in attributes}
