"""The ways in which trackers are called, and in which they answer: pytracking's, pysot's, GOT-10k's and OpenCV's."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pura.errors import PuraError


@dataclass(frozen=True)
class Convention:
    """The names of a tracker's first and later call, and the images that it may take."""

    start: str
    step: str
    image_kinds: tuple[str, ...]  # those in use, the usual one first


OPENCV = Convention("init", "update", ("OpenCV's",))  # BGR, with a box in whole pixels
_CONVENTIONS = (
    Convention("initialize", "track", ("6 channels", "RGB")),
    Convention("init", "update", ("PIL", "RGB", "OpenCV's")),  # before pysot's, since these have a `track` too
    Convention("init", "track", ("BGR",)),
)
_FEAR = Convention("initialize", "update", ("RGB",))


def convention_of(tracker: Any) -> Convention:
    """How a tracker is called. Raises `PuraError` if it has none of the known calls."""

    def takes(convention: Convention) -> bool:
        return all(callable(getattr(tracker, name, None)) for name in (convention.start, convention.step))

    packages = {kind.__module__.partition(".")[0] for kind in type(tracker).__mro__}
    if takes(OPENCV) and "cv2" in packages:
        return OPENCV
    if takes(_FEAR) and _parameters(tracker.initialize)[1:2] not in (["info"], []):
        return _FEAR
    if callable(getattr(tracker, "initialize", None)):
        return _CONVENTIONS[0]
    for convention in filter(takes, _CONVENTIONS[1:]):
        return convention
    raise PuraError(
        f"{type(tracker).__name__} is no tracker; give it initialize and track, init and track, or init and update"
    )


def step_arguments(step: Callable[..., Any], previous: dict[str, Any]) -> list[Any]:
    """pytracking's `info`, for a tracker that cannot do without."""
    return [{"previous_output": previous}] if _parameters(step)[1:] else []


def named_answer(answer: Any) -> dict[str, Any]:
    """A step's answer as a mapping. One that says that it has failed has `lost`."""
    if isinstance(answer, Mapping):
        return dict(answer)
    if isinstance(answer, tuple | list) and len(answer) == 2:
        if isinstance(answer[0], bool | np.bool_ | int):
            return {"bbox": answer[1], "lost": not answer[0]}
        return {"bbox": answer[0], "confidence": answer[1]}
    return {"bbox": answer}


def box_in(answer: Any) -> np.ndarray | None:
    """The x, y, w, h in a step's answer, if there is one."""
    named = named_answer(answer)
    return _as_box(next((named[key] for key in ("target_bbox", "bbox") if key in named), None))


def first_box_in(arguments: Iterable[Any]) -> np.ndarray | None:
    """The x, y, w, h among the arguments that follow the image in a tracker's first call."""
    given = next(iter(arguments), None)
    return _as_box(given.get("init_bbox") if isinstance(given, Mapping) else given)


def _as_box(values: Any) -> np.ndarray | None:
    try:
        return np.array([float(value) for value in values]).reshape(4)
    except (TypeError, ValueError, RuntimeError):
        return None


def _parameters(function: Callable[..., Any]) -> list[str]:
    """The names of a function's required parameters."""
    try:
        taken = inspect.signature(function).parameters.values()
    except ValueError:  # compiled code tells none
        return []
    required = (parameter for parameter in taken if parameter.default is parameter.empty)
    return [parameter.name for parameter in required if parameter.kind is parameter.POSITIONAL_OR_KEYWORD]
