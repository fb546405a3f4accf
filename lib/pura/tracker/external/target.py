"""An external tracker as a target, which needs no engine."""

import contextlib
import functools
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from pura.engine.scheduler import Steps
from pura.errors import PuraError
from pura.media.images import channels_of
from pura.tracker.external.adapted import AdaptedTracker
from pura.tracker.external.conventions import OPENCV, box_in, convention_of, named_answer, step_arguments
from pura.tracker.inputs import checked_first_box
from pura.tracker.target import Result

log = logging.getLogger(__name__)
_CONFIDENCE_KEYS = ("confidence", "best_score", "object_presence_score")


class ExternalTarget:
    """Runs an external tracker as a target. A three-channel tracker gets the visible stream, if there is one."""

    def __init__(self, tracker: Any) -> None:
        self.tracker = tracker
        inner = tracker
        while isinstance(inner, AdaptedTracker):
            inner = inner.tracker
        self.name = type(inner).__name__
        self.convention = convention_of(inner)
        self.image_kinds = self.convention.image_kinds

    @property
    def adapter(self) -> Any:
        return getattr(self.tracker, "adapter", None)

    @property
    def updates(self) -> int:
        return int(getattr(self.tracker, "updates", 0))

    def start(self, frame: np.ndarray, box: ArrayLike, resets: bool = True) -> Steps[Result]:
        yield from ()
        began = time.perf_counter()
        self.channels = slice(0, 3) if frame[..., :3].any() else slice(3, 6)
        self.box = np.array(box, float)
        self.expected: ArrayLike | None = None
        self.previous: dict[str, Any] = {}
        if isinstance(self.tracker, AdaptedTracker):
            start: Callable[..., Any] = functools.partial(self.tracker.start_sequence, resets)
        else:
            start = getattr(self.tracker, self.convention.start)
        errors = []
        for kind in self.image_kinds:
            try:
                self._call(start, self._image(frame, kind), self._first_argument(kind))
            except PuraError:
                raise
            except Exception as error:  # nothing but its failure says that it takes another kind of image
                errors.append(error)
            else:
                if errors:
                    log.info("the tracker takes its images as %s", kind)
                self.image_kinds = (kind,)
                return self._result(1, False, began)
        raise errors[0]

    @property
    def motion(self) -> None:
        return None

    def avoid(self, others: Sequence[object]) -> None:
        """An external tracker cannot be told of other targets."""

    def step(self, frame: np.ndarray) -> Steps[Result]:
        if self.expected is not None:
            height, width = frame.shape[:2]
            with contextlib.suppress(PuraError):
                return (yield from self.start(frame, checked_first_box(self.expected, width, height), resets=False))
            self.expected = None
        step = getattr(self.tracker, self.convention.step)
        image = self._image(frame, self.image_kinds[0])
        arguments = step_arguments(step, self.previous)
        began = time.perf_counter()
        try:
            answer = self._call(step, image, *arguments)
        except cv2.error:
            if self.convention is not OPENCV:
                raise
            answer = False, None  # how OpenCV's trackers say that their box has collapsed or left the frame
        self.previous = named_answer(answer)
        lost = bool(self.previous.get("lost"))
        if lost and not hasattr(answer, "keys"):
            return self._result(0, True, began)
        box = box_in(answer)
        if box is None:
            raise PuraError(f"{self.name} gave no box; return four numbers, alone or under 'target_bbox' or 'bbox'")
        self.box = box
        return self._result(self._confidence(), lost, began)

    def expect(self, box: ArrayLike | None) -> None:
        """The tracker is started again at this box in the next frame."""
        self.expected = box

    def _confidence(self) -> float:
        """The latest answer's, or 1 if the tracker gives none."""
        if self.convention is OPENCV and hasattr(self.tracker, "getTrackingScore"):
            score = self.tracker.getTrackingScore()
            return float(score) if score >= 0 else 1
        return next((float(self.previous[key]) for key in _CONFIDENCE_KEYS if key in self.previous), 1)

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
        if kind == "OpenCV's":
            return tuple(map(round, self.box.tolist()))
        return self.box.copy()

    def _image(self, frame: np.ndarray, kind: str) -> Any:
        """A copy of the frame in the tracker's form. The frame itself also serves other trackers."""
        if kind == "6 channels":
            return frame.copy()
        image = channels_of(frame, self.channels)
        if kind in ("BGR", "OpenCV's"):
            return cv2.cvtColor(image, cv2.COLOR_RGB2BGR, dst=image)
        return Image.fromarray(image) if kind == "PIL" else image


class ExternalTargets:
    """The targets of an external tracker. `build` makes another whenever all are taken."""

    batch = 1

    def __init__(self, build: Callable[[], ExternalTarget]) -> None:
        self.build = build
        self.free = [build()]

    def take(self) -> ExternalTarget:
        return self.free.pop() if self.free else self.build()

    @contextlib.contextmanager
    def taken(self) -> Iterator[ExternalTarget]:
        target = self.take()
        try:
            yield target
        finally:
            self.free.append(target)
