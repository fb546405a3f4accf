"""What a sample is drawn from: a sequence, a labelled still pair, or any patch of a pair or a frame."""

import functools
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pura.config import Data
from pura.datasets.layouts import has_target
from pura.datasets.sequence import Frame, Sequence
from pura.media.video import VideoFrame
from pura_train.data.orientation import labelled_orientation, stored_box

_PATCH_SIZES = (0.04, 0.3)


@dataclass(frozen=True, eq=False)
class View:
    """A visible and a thermal image, either of which may be missing, and a box in them."""

    paths: tuple[Frame | None, Frame | None]
    box: np.ndarray
    box_is_relative: bool = False


@dataclass(frozen=True, eq=False)
class Clip:
    """The views that one sample is cut from."""

    first: View
    online: tuple[View, View]
    search: View
    target_absent: bool = False

    @property
    def is_still(self) -> bool:
        return self.first.box_is_relative


class Item(Protocol):
    """What is held back for validation as a whole: one sequence or one image."""

    def clip(self, rng: np.random.Generator, config: Data, want_absent: bool) -> Clip: ...


@dataclass(frozen=True, eq=False)
class Pool:
    """One source's items, and its share of the samples."""

    items: list[Item]
    ratio: float


class SequenceItem:
    """A labelled sequence, from which a sample takes frames at several times."""

    def __init__(self, sequence: Sequence) -> None:
        self.sequence = sequence
        on_disk = sequence.labels.frames < len(sequence)
        self.frames = sequence.labels.frames[on_disk]
        self.boxes = sequence.labels.boxes[0][on_disk]
        self.shown = np.flatnonzero(has_target(self.boxes))
        self.hidden = np.flatnonzero(~has_target(self.boxes))

    def clip(self, rng: np.random.Generator, config: Data, want_absent: bool) -> Clip:
        first = rng.choice(self.shown)
        gaps = self.frames[self.shown] - self.frames[first]
        if config.online_gap is None:
            search = rng.choice(self.shown[(gaps >= 0) & (gaps <= config.max_gap)])
            recent = self.shown[(-config.max_gap <= gaps) & (gaps <= 0)]
        else:
            search = rng.choice(self.shown[np.abs(gaps) <= config.max_gap])
            recent = self.shown[np.abs(self.frames[self.shown] - self.frames[search]) <= config.online_gap]
        online = self.view(rng.choice(recent)), self.view(rng.choice(recent))
        if want_absent and len(self.hidden):
            hidden = rng.choice(self.hidden)
            last_seen = self.boxes[self.shown[np.abs(self.shown - hidden).argmin()]]
            return Clip(self.view(first), online, View(self.sequence.paths(self.frames[hidden]), last_seen), True)
        return Clip(self.view(first), online, self.view(search))

    def view(self, row: int) -> View:
        return View(self.sequence.paths(self.frames[row]), self.boxes[row])


@dataclass(frozen=True, eq=False)
class StillItem:
    """One image or pair, which serves as every frame of a sample.

    Attributes:
        paths: The visible and the thermal image, of which one may be None.
        boxes: N × 4, as x, y, w, h in fractions of the upright image. Without them, any patch is a target.
        labelled_aspect: The image's width over its height, if its label file gives them.
    """

    paths: tuple[Frame | None, Frame | None]
    boxes: np.ndarray | None = None
    labelled_aspect: float | None = None

    def clip(self, rng: np.random.Generator, config: Data, want_absent: bool) -> Clip:
        box = _random_patch(rng) if self.boxes is None else stored_box(rng.choice(self.boxes), self.orientation)
        view = View(self.paths, box, True)
        return Clip(view, (view, view), view)

    @functools.cached_property
    def orientation(self) -> int:
        """The EXIF orientation in which the image was labelled."""
        image = self.paths[0] or self.paths[1]
        return (
            1 if image is None or isinstance(image, VideoFrame) else labelled_orientation(image, self.labelled_aspect)
        )


@dataclass(frozen=True, eq=False)
class FrameItem:
    """Any patch of any frame of a sequence: far more kinds of target than its labels have."""

    sequence: Sequence

    def clip(self, rng: np.random.Generator, config: Data, want_absent: bool) -> Clip:
        return StillItem(self.sequence.paths(int(rng.integers(len(self.sequence))))).clip(rng, config, want_absent)


def _random_patch(rng: np.random.Generator) -> np.ndarray:
    size = np.exp(rng.uniform(*np.log(_PATCH_SIZES)) + rng.normal(0, 0.3) * np.array([1, -1])).clip(0.02, 0.6)
    return np.concatenate([rng.uniform(0.1, 0.9 - size), size])
