"""Naming a tracker. Commands and `load_tracker` share this parser."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from pura.config import DEFAULT_EXPERIMENT, shipped_experiments
from pura.deploy.spec import ExportedTracker
from pura.errors import PuraError, refuse_flags
from pura.parameter.pura import parameters
from pura.tracker.external.spec import ExternalTracker
from pura.tracker.own import OwnTracker
from pura.tracker.spec import TrackerSpec
from pura.tracker.tracker import Tracker
from pura.tta.syntax import parse_method

if TYPE_CHECKING:
    import torch

OURS = "pura"


def load_tracker(
    config: str | Path = DEFAULT_EXPERIMENT,
    tta: str | None = None,
    checkpoint: str | Path | None = None,
    device: "str | torch.device | None" = None,
    overrides: Iterable[str] = (),
    seed: int = 0,
) -> Tracker:
    """Loads a tracker with `initialize` and `track`.

    Args:
        config: An experiment's name or file, a folder that `pura onnx` wrote, or `package.module:Class`.
        tta: A method, such as `"none"` or `"auto+pura:momentum=0.05"`. By default, the experiment's.
        checkpoint: Weights in place of the experiment's.
        device: `cpu`, `cuda` or `cuda:N`. By default, a GPU if there is one.
        overrides: Config values, each as `section.key=value`.
        seed: For a method that draws random numbers.

    Raises:
        PuraError: If a name, a file or a value is wrong.
    """
    spec = parse_tracker(str(config), method=tta, checkpoint=checkpoint, overrides=overrides)
    return Tracker(spec.build(None if device is None else str(device), seed).take())


def parse_tracker(
    name: str,
    argument: str | None = None,
    method: str | None = None,
    checkpoint: str | Path | None = None,
    overrides: Iterable[str] = (),
    module: str | None = None,
    dataset: str = "custom",
) -> TrackerSpec:
    """The tracker that a name stands for. Raises `PuraError` for a setting that it would ignore.

    Args:
        name: `pura`, an experiment's name or file, an ONNX folder, or an external tracker as `package.module:Class`.
        argument: After `pura`, the experiment or ONNX folder. After an external tracker, what it is called with.
        method, checkpoint, overrides: As for `load_tracker`.
        module: The part of an external tracker that an adapter changes.
        dataset: What an external tracker is told that it runs on.
    """
    overrides = list(overrides)
    if is_external(name):
        refuse_flags({"set": overrides}, "your own tracker; pass it through the class's argument")
        weights = Path(checkpoint) if checkpoint else None
        return ExternalTracker(name, argument, parse_method(method or "none"), module, weights, dataset)
    if name.lower() == OURS:
        name = argument or DEFAULT_EXPERIMENT
    elif argument:
        raise PuraError(f"unknown tracker {name!r}; use pura, or name your own class as package.module:Class")
    refuse_flags({"module": module}, "our tracker; leave it out")
    if name.lower() not in shipped_experiments() and ExportedTracker.lies_in(Path(name)):
        return exported_tracker(Path(name), method, checkpoint, overrides)
    return OwnTracker(parameters(name, checkpoint, method, overrides))


def exported_tracker(
    folder: Path, method: str | None, checkpoint: str | Path | None, overrides: list[str]
) -> ExportedTracker:
    """The tracker in an ONNX folder, whose method, weights and settings are fixed."""
    refuse_flags(
        {"checkpoint": checkpoint, "tta": method, "set": overrides}, "an exported tracker; give it to pura onnx"
    )
    return ExportedTracker(folder)


def is_external(name: str) -> bool:
    """Whether this names Python code, rather than an experiment or a folder."""
    return bool(re.search("[.:]", name)) and not name.lower().endswith((".yaml", ".yml")) and not Path(name).exists()
