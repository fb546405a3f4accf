"""Users' code: importing it by its file or its module's name, and noticing when it has changed."""

import ast
import hashlib
import importlib
import importlib.util
import inspect
import os
import re
import sys
import sysconfig
from collections.abc import Iterable
from importlib.machinery import PathFinder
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


def users_code(**classes: type) -> dict[str, str]:
    """For a record: the digest of each class's code, under its keyword. Our own classes are left out."""
    modules = {name: kind.__module__ for name, kind in classes.items() if not _is_ours(kind.__module__)}
    return {name: code_digest(sys.modules[module]) for name, module in modules.items()}


def code_digest(module: ModuleType) -> str:
    """A digest of a module's file, and of the files that it imports from, except installed packages."""
    files = {}
    own_file = getattr(module, "__file__", None)
    waiting = [(module.__name__, own_file)]
    while waiting:
        name, file = waiting.pop()
        if not file or file in files or not Path(file).is_file():
            continue
        if file != own_file and (file.startswith(_INSTALLED) or _is_ours(name)):
            continue
        source = Path(file).read_bytes()
        files[file] = hashlib.sha256(source).digest()
        imported = _modules_held_by(name) + (_imports_in(source, name, file) if file.endswith(".py") else [])
        waiting += [(other, _file_of(other)) for other in imported]
    return hashlib.sha256(b"".join(sorted(files.values()))).hexdigest()[:16]


def _is_ours(module: str) -> bool:
    return module.partition(".")[0] in ("pura", "pura_train")


def _modules_held_by(name: str) -> list[str]:
    """The modules that a loaded module's classes and functions come from, however it got them."""
    names = []
    for value in list(vars(sys.modules[name]).values()) if name in sys.modules else []:
        is_code = isinstance(value, ModuleType | type) or inspect.isfunction(value)
        source = inspect.getmodule(value) if is_code else None
        # A package gains its submodules as attributes whenever anything imports them.
        if source and not (source is value and source.__name__.startswith(f"{name}.")):
            names.append(source.__name__)
    return names


def _imports_in(source: bytes, name: str, file: str) -> list[str]:
    """The modules that a file's import statements may name. A constant does not know where it came from."""
    try:
        statements = ast.walk(ast.parse(source))
    except (SyntaxError, ValueError):  # in a file that is named, but never imported
        return []
    package = name.split(".") if Path(file).stem == "__init__" else name.split(".")[:-1]
    names = []
    for statement in statements:
        if isinstance(statement, ast.Import):
            names += [alias.name for alias in statement.names]
        elif isinstance(statement, ast.ImportFrom):
            above = package[: len(package) - statement.level + 1] if statement.level else []
            base = ".".join([*above, *filter(None, [statement.module])])
            names += [base, *(f"{base}.{alias.name}" for alias in statement.names)]
    return names


def _file_of(name: str) -> str | None:
    """A module's file, found without importing it."""
    if name in sys.modules:
        return getattr(sys.modules[name], "__file__", None)
    folders, spec = sys.path, None
    for part in name.split("."):
        spec = PathFinder.find_spec(part, folders) if part else None
        if spec is None:
            return None
        folders = list(spec.submodule_search_locations or [])
    return spec.origin if spec else None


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
