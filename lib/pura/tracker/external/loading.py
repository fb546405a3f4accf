"""Building a user's tracker from its name."""

import importlib
import importlib.util
import inspect
from pathlib import Path
from types import ModuleType
from typing import Any

from pura.errors import PuraError, one_line
from pura.plugins import import_users_module


def external_module(name: str) -> ModuleType:
    """Imports the module that holds an external tracker."""
    return import_users_module(name, "name it as package.module:Class or file.py:Class, and check PYTHONPATH")


def build_external(module_name: str, name: str, argument: str | None, checkpoint: Path | None, dataset: str) -> Any:
    """Calls a user's class or function: with pytracking's `params` if it takes them, and otherwise with `argument`."""
    make: Any = external_module(module_name)
    for attribute in name.split("."):
        make = getattr(make, attribute, None)
    if not callable(make):
        raise PuraError(f"{module_name} has no class or function {name}; name it as package.module:Class")
    try:
        make = make() if name == "get_tracker_class" else make
        taken = {} if inspect.isbuiltin(make) else inspect.signature(make).parameters
        params = _params(module_name, argument) if list(taken)[:1] == ["params"] else None
        if checkpoint and params is None:
            raise PuraError("--checkpoint needs a tracker that is built from params; pass it in the class's argument")
        if params is None:
            return make() if argument is None else make(argument)
        # pytracking's harness sets `debug` before it builds a tracker.
        params.debug = getattr(params, "debug", 0)
        if checkpoint:
            params.checkpoint = str(checkpoint)
        return make(params, **({"dataset_name": dataset} if "dataset_name" in taken else {}))
    except PuraError:
        raise
    except (Exception, SystemExit) as error:
        raise PuraError(f"{module_name}:{name} could not be built ({one_line(error)}); --debug shows where") from error


def _params(module_name: str, argument: str | None) -> Any:
    """The `params` from OSTrack's `parameter/<tracker>.py`, or pytracking's `parameter/<tracker>/<argument>.py`."""
    root, found, rest = f".{module_name}".rpartition(".tracker.")
    home = f"{root}.parameter.{rest.partition('.')[0]}".lstrip(".")
    if not (found and importlib.util.find_spec(home.rpartition(".")[0]) and importlib.util.find_spec(home)):
        return None
    if argument is None:
        raise PuraError(f"{module_name} is built from parameters; give their name as the config")
    module = importlib.import_module(home)
    if hasattr(module, "parameters"):
        return module.parameters(argument)
    return importlib.import_module(f"{home}.{argument}").parameters()
