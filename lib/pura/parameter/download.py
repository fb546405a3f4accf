"""Published weights that lie in a Hugging Face repository."""

import fnmatch
import logging
import tempfile
from pathlib import Path

import huggingface_hub
from huggingface_hub.hf_api import RepoFile

from pura.errors import PuraError

log = logging.getLogger(__name__)


def downloaded(repository: str, pattern: str) -> Path:
    """The one file of a repository whose path fits a shell pattern. It is downloaded on first use.

    Raises:
        PuraError: If the download fails, or if no file or several fit.
    """
    name = "".join(character for character in pattern if character.isalnum() or character in "_-")
    folder = huggingface_hub.cached_assets_path("pura", repository)
    kept = folder / f"{name}.pth.tar"
    if kept.is_file():
        return kept
    by_hand = f"download the file from huggingface.co/{repository}, and give it with --checkpoint"
    try:
        files = [entry for entry in _files_in(repository) if fnmatch.fnmatch(entry.path.lower(), pattern.lower())]
        if len(files) != 1:
            raise PuraError(f"{repository}: {len(files)} of its files fit {pattern}; {by_hand}")
        log.info("downloading %s (%.2f GB) from huggingface.co/%s", files[0].path, files[0].size / 1e9, repository)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            Path(huggingface_hub.hf_hub_download(repository, files[0].path, local_dir=scratch)).replace(kept)
    except PuraError:
        raise
    except Exception as error:  # the hub's client lets through whatever its HTTP library raises
        raise PuraError(f"{repository}: the download failed ({type(error).__name__}); {by_hand}") from None
    return kept


def _files_in(repository: str) -> list[RepoFile]:
    entries = huggingface_hub.list_repo_tree(repository, recursive=True)
    return [entry for entry in entries if isinstance(entry, RepoFile)]
