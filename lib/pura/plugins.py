"""Users' code: importing it by its file or its module's name, and noticing when it has changed."""

import hashlib
import importlib
import importlib.util
import inspect
import os
import re
import sys
import sysconfig
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from pura.errors import PuraError, one_line

LOADED: list[str] = []  # what worker processes must import too
_CURRENT_FOLDER = ""  # unlike ".", this entry of sys.path follows a change of folder
_INSTALLED = tuple(sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib"))


def load_plugins(names: Iterable[str]) -> None:
    """Imports users' files or modules, and notes them for worker processes."""
    for name in names:
        import_users_module(name, "give --plugin a Python file, or a module on PYTHONPATH")
        LOADED.append(str(Path(name).resolve()) if _is_file_name(name) else name)


def import_users_module(name: str, fix: str) -> ModuleType:
    """Imports a file or a module. If it does not exist, the error ends in `fix`."""
    # As with `python -m`, the user's code may lie in the folder that the command runs in.
    if _CURRENT_FOLDER not in sys.path:
        sys.path.append(_CURRENT_FOLDER)
    if _is_file_name(name) and not Path(name).is_file():
        raise PuraError(f"{name}: no such file; {fix}")
    try:
        return _import_file(Path(name).resolve()) if _is_file_name(name) else importlib.import_module(name)
    except PuraError:
        raise
    except (Exception, SystemExit) as error:  # users' code can raise anything
        is_absent = isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}.")
        raise PuraError(f"{name}: {one_line(error)}; {fix if is_absent else '--debug shows where'}") from error


def code_digest(module: ModuleType) -> str:
    """A digest of a module's file, and of the files that it imports from, except installed packages."""
    files = {}
    waiting = [module]
    while waiting:
        current = waiting.pop()
        file = getattr(current, "__file__", None) or ""
        is_installed = file.startswith(_INSTALLED) or current.__name__.partition(".")[0] in ("pura", "pura_train")
        if file in files or not Path(file).is_file() or is_installed and current is not module:
            continue
        files[file] = hashlib.sha256(Path(file).read_bytes()).digest()
        for value in list(vars(current).values()):
            source = (
                inspect.getmodule(value) if isinstance(value, ModuleType | type) or inspect.isfunction(value) else None
            )
            # A package gains its submodules as attributes whenever anything imports them.
            if source and not (source is value and source.__name__.startswith(f"{current.__name__}.")):
                waiting.append(source)
    return hashlib.sha256(b"".join(sorted(files.values()))).hexdigest()[:16]


def _is_file_name(name: str) -> bool:
    return name.lower().endswith(".py") or "/" in name or os.sep in name


def _import_file(path: Path) -> ModuleType:
    """Under its own name where that finds it, so that it is not loaded twice."""
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    importlib.invalidate_caches()
    found = importlib.util.find_spec(path.stem) if path.stem.isidentifier() else None
    if found and found.origin and Path(found.origin).resolve() == path:
        return importlib.import_module(path.stem)
    name = re.sub(r"\W", "_", f"plugin{path}")
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        if spec is None or spec.loader is None:
            raise PuraError(f"{path}: not a Python file; end its name in .py")
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]
