"""The three ways in which trackers are called: pytracking's, pysot's and GOT-10k's."""

import inspect
import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pura.errors import PuraError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Convention:
    start: str
    step: str
    image_kinds: tuple[str, ...]  # those in use, the usual one first


_CONVENTIONS = (
    Convention("initialize", "track", ("6 channels", "RGB")),
    Convention("init", "update", ("PIL", "RGB")),  # before pysot's, since these have a `track` too
    Convention("init", "track", ("BGR",)),
)


def convention_of(tracker: Any) -> Convention:
    if callable(getattr(tracker, _CONVENTIONS[0].start, None)):
        return _CONVENTIONS[0]
    for convention in _CONVENTIONS[1:]:
        if all(callable(getattr(tracker, name, None)) for name in (convention.start, convention.step)):
            return convention
    raise PuraError(
        f"{type(tracker).__name__} is no tracker; give it initialize and track, init and track, or init and update"
    )


class Host:
    """Anyone's tracker behind our `initialize` and `track`. One for three channels sees the visible stream, if any."""

    def __init__(self, tracker: Any) -> None:
        self.tracker, self.convention = tracker, convention_of(tracker)
        self.kinds = self.convention.image_kinds

    @property
    def adapter(self) -> Any:
        return getattr(self.tracker, "adapter", None)

    @property
    def updates(self) -> int:
        return getattr(self.tracker, "updates", 0)

    def initialize(self, frame: np.ndarray, info: dict[str, Any]) -> None:
        self.channels = slice(0, 3) if frame[..., :3].any() else slice(3, 6)
        start = getattr(self.tracker, self.convention.start)
        first = info if self.convention.start == "initialize" else np.array(info["init_bbox"], float)
        errors = []
        for kind in self.kinds:
            try:
                start(self._image(frame, kind), first)
            except PuraError:
                raise
            except Exception as error:  # nothing but its failure says that it takes another kind of image
                errors.append(error)
            else:
                if errors:
                    log.info("the tracker takes its images as %s", kind)
                self.kinds = (kind,)
                self.previous: dict[str, Any] = {}
                return
        raise errors[0]

    def track(self, frame: np.ndarray) -> dict[str, Any]:
        step = getattr(self.tracker, self.convention.step)
        answer = step(self._image(frame, self.kinds[0]), *step_arguments(step, self.previous))
        self.previous = named = dict(answer) if isinstance(answer, Mapping) else {"bbox": answer}
        box = next((named[key] for key in ("target_bbox", "bbox") if key in named), None)
        if box is None:
            raise PuraError(f"{self.convention.step} returned no box; return it under 'target_bbox' or 'bbox'")
        scores = [named[key] for key in ("confidence", "best_score", "object_presence_score") if key in named]
        return {"target_bbox": [float(value) for value in box]} | ({"confidence": float(scores[0])} if scores else {})

    def _image(self, frame: np.ndarray, kind: str) -> Any:
        """Always a copy: the frame also serves other trackers."""
        # The plugin itself loads neither.
        import cv2
        from PIL import Image

        if kind == "6 channels":
            return frame.copy()
        order = range(6)[self.channels][:: -1 if kind == "BGR" else 1]
        image = cv2.merge([cv2.extractChannel(frame, channel) for channel in order])
        return Image.fromarray(image) if kind == "PIL" else image


def step_arguments(step: Callable[..., Any], previous: dict[str, Any]) -> list[Any]:
    """pytracking's `info`, for a tracker that cannot do without."""
    taken = list(inspect.signature(step).parameters.values())[1:2]
    is_needed = (
        taken and taken[0].default is inspect.Parameter.empty and taken[0].kind is taken[0].POSITIONAL_OR_KEYWORD
    )
    return [{"previous_output": previous}] if is_needed else []
