"""Anyone's tracker as a target that needs no engine."""

import contextlib
import functools
import logging
import time
from collections.abc import Callable, Iterator
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from pura.data.images import channels_of
from pura.errors import PuraError
from pura.tracker.conventions import OPENCV, box_in, convention_of, named_answer, step_arguments
from pura.tracker.inputs import checked_first_box
from pura.tracker.scheduler import Steps
from pura.tracker.target import Result

log = logging.getLogger(__name__)


class Host:
    """One for three channels sees the visible stream, if there is one."""

    def __init__(self, tracker: Any, inner: Any) -> None:
        """`tracker` is `inner`, or `inner` adapted."""
        self.tracker, self.is_adapted, self.convention = tracker, tracker is not inner, convention_of(inner)
        self.name, self.kinds = type(inner).__name__, self.convention.image_kinds

    @property
    def adapter(self) -> Any:
        return getattr(self.tracker, "adapter", None)

    @property
    def updates(self) -> int:
        return int(getattr(self.tracker, "updates", 0))

    def start(self, frame: np.ndarray, box: ArrayLike, resets: bool = True) -> Steps[Result]:
        yield from ()
        self.channels, self.box = slice(0, 3) if frame[..., :3].any() else slice(3, 6), np.array(box, float)
        self.expected: ArrayLike | None = None
        start = getattr(self.tracker, self.convention.start)
        if self.is_adapted:
            start = functools.partial(self.tracker.start_sequence, resets)
        began, errors = time.perf_counter(), []
        for kind in self.kinds:
            try:
                self._call(start, self._image(frame, kind), self._first_argument(kind))
            except PuraError:
                raise
            except Exception as error:  # nothing but its failure says that it takes another kind of image
                errors.append(error)
            else:
                if errors:
                    log.info("the tracker takes its images as %s", kind)
                self.kinds = (kind,)
                self.previous: dict[str, Any] = {}
                return self._result(1, False, began)
        raise errors[0]

    def step(self, frame: np.ndarray) -> Steps[Result]:
        if self.expected is not None:
            with contextlib.suppress(PuraError):
                return (yield from self.start(frame, checked_first_box(self.expected, *frame.shape[1::-1]), False))
            self.expected = None
        step, image = getattr(self.tracker, self.convention.step), self._image(frame, self.kinds[0])
        arguments, began = step_arguments(step, self.previous), time.perf_counter()
        try:
            answer = self._call(step, image, *arguments)
        except cv2.error:
            if self.convention is not OPENCV:
                raise
            answer = False, None  # how OpenCV's trackers say that their box has collapsed or left the frame
        self.previous = named = named_answer(answer)
        box, lost = box_in(answer), bool(named.get("lost"))
        if lost and not hasattr(answer, "keys"):
            return self._result(0, True, began)
        if box is None:
            raise PuraError(f"{self.name} gave no box; return four numbers, alone or under 'target_bbox' or 'bbox'")
        scores = [named[key] for key in ("confidence", "best_score", "object_presence_score") if key in named]
        if self.convention is OPENCV and hasattr(self.tracker, "getTrackingScore"):
            scores = [score for score in [self.tracker.getTrackingScore()] if score >= 0]
        self.box = box
        return self._result(float(scores[0]) if scores else 1, lost, began)

    def expect(self, box: ArrayLike | None) -> None:
        """It can only be started again there."""
        self.expected = box

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return function(*arguments)
        except SystemExit as stop:
            raise PuraError(f"{self.name} called sys.exit({stop.code!r}); have it return, or raise an error") from None

    def _result(self, confidence: float, lost: bool, began: float) -> Result:
        seconds = time.perf_counter() - began
        signals = self.adapter.signals() if hasattr(self.adapter, "signals") else {}
        return Result(self.box.tolist(), confidence, lost, signals, seconds)

    def _first_argument(self, kind: str) -> Any:
        if self.convention.start == "initialize" and self.convention.step == "track":
            return {"init_bbox": self.box.tolist()}
        return tuple(round(value) for value in self.box.tolist()) if kind == "OpenCV's" else self.box.copy()

    def _image(self, frame: np.ndarray, kind: str) -> Any:
        """Always a copy: the frame also serves other trackers."""
        if kind == "6 channels":
            return frame.copy()
        image = channels_of(frame, self.channels)
        if kind in ("BGR", "OpenCV's"):
            return cv2.cvtColor(image, cv2.COLOR_RGB2BGR, dst=image)
        return Image.fromarray(image) if kind == "PIL" else image


class HostTargets:
    batch = 1

    def __init__(self, build: Callable[[], Host]) -> None:
        self.build, self.free = build, [build()]

    @contextlib.contextmanager
    def taken(self) -> Iterator[Host]:
        host = self.free.pop() if self.free else self.build()
        try:
            yield host
        finally:
            self.free.append(host)
