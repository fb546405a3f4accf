"""Tracking users' own footage."""

import contextlib
import itertools
import logging
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from pura.data.images import to_rgb
from pura.data.prefetch import prefetch
from pura.errors import PuraError, some
from pura.files import one_writer
from pura.footage.alignment import Alignment, estimate_alignment, warn_if_unaligned
from pura.footage.marks import Mark
from pura.footage.outputs import Outputs, refuse_to_replace
from pura.footage.pairing import Footage, Pair
from pura.footage.picker import pick_boxes
from pura.footage.watch import CameraWatch, Seen
from pura.progress import progress
from pura.tracker.inputs import checked_first_box
from pura.tracker.loop import Cue, follow
from pura.tracker.scheduler import run_alone
from pura.tracker.target import AnyTarget, Result
from pura.tracker.tracker import Targets

log = logging.getLogger(__name__)
FORMAT = 1
_FRAME_TIME = 0.15  # seconds, of a slow camera
Writer = Callable[[Pair, Seen, dict[int, Result]], object]


@dataclass
class Cameras:
    """The footage, and how its images become a tracker's frames."""

    footage: Footage
    alignment: Alignment = field(default_factory=Alignment)
    polarity: str = "auto"
    masks: tuple[Path | None, Path | None] = (None, None)

    def __post_init__(self) -> None:
        if self.alignment.mapping is not None:
            self.check_can_align()

    def check_can_align(self) -> None:
        if not all(self.footage.has):
            raise PuraError("an alignment needs two streams; give both --visible and --thermal")

    def watch(self) -> Callable[[Pair, list[list[float]]], Seen]:
        watch = CameraWatch(self.polarity, self.alignment.mapping, *self.masks)

        def see(pair: Pair, boxes: list[list[float]]) -> Seen:
            watch.size = watch.size or pair.size
            visible, thermal = (one if used else None for one, used in zip(pair[2:], self.alignment.uses, strict=True))
            return watch(visible, thermal, boxes, self.footage.palette_at(pair.number))

        return see

    def track(self, pairs: Iterable[Pair], targets: Targets, marks: list[Mark], write: Writer) -> list[Mark]:
        """Returns the marks that were reached, each with its frame."""
        waiting: dict[int, list[Mark]] = {mark.id: [] for mark in marks}
        for mark in sorted(marks, key=lambda mark: -(mark.frame or mark.time or 0)):
            waiting[mark.id].append(mark)
        live: dict[int, AnyTarget] = {}
        latest: dict[int, Result] = {}
        reached: list[Mark] = []
        see, now = self.watch(), list[tuple[Pair, Seen]]()

        def cues() -> Iterator[Cue]:
            for pair in pairs:
                due = {}
                for target, later in waiting.items():
                    while later and later[-1].is_due(pair.number, pair.time):
                        due[target] = later.pop().box
                seen = see(pair, [*due.values(), *(one.box for target, one in latest.items() if target not in due)])
                for target, result in latest.items():
                    seen.tell(live[target], result.box)
                live.update({target: stack.enter_context(targets.taken()) for target in due if target not in live})
                reached.extend(Mark(target, box, pair.number) for target, box in due.items())
                now[:] = [(pair, seen)]
                yield Cue(seen.frame, {live[target]: box for target, box in due.items()})

        def by_id(results: dict[AnyTarget, Result]) -> None:
            latest.update({target: results[one] for target, one in live.items()})
            write(*now[0], dict(sorted(latest.items())))

        with contextlib.ExitStack() as stack:
            run_alone(follow(cues(), by_id))
        return reached

    def as_json(self) -> dict[str, Any]:
        mapping = None if self.alignment.mapping is None else self.alignment.mapping.tolist()
        masks = [mask and str(mask.resolve()) for mask in self.masks]
        kept = {"homography": mapping, "uses": self.alignment.uses, "polarity": self.polarity, "masks": masks}
        return {"format": FORMAT, "footage": self.footage.as_json(), **kept}

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> "Cameras":
        footage = Footage(**record["footage"] | {"end": record["footage"]["end"] or math.inf})
        mapping, (visible, thermal) = record["homography"], (mask and Path(mask) for mask in record["masks"])
        alignment = Alignment(mapping and np.array(mapping, float).reshape(3, 3), tuple(record["uses"]))
        return cls(footage, alignment, record["polarity"], (visible, thermal))

    def align(self, first: Pair, box: list[float] | None, estimates: bool, folder: Path) -> None:
        if estimates:
            self.check_can_align()
            self.alignment = estimate_alignment(self.footage, first, box or [0, 0, *first.size], folder)
        elif self.alignment.mapping is None and all(self.footage.has):
            warn_if_unaligned(self.footage, first)


@dataclass
class Tracking:
    cameras: Cameras
    folder: Path
    align: bool = False
    overlay: bool = True
    lines: TextIO | None = None  # for JSON lines
    tracker: dict[str, Any] = field(default_factory=dict)  # its flags, for the record

    def run(self, build: Callable[[int], Targets], marks: list[Mark], overwrite: bool) -> tuple[int, Counter[str]]:
        """`build` takes the number of targets. Without `marks`, the user picks them. Returns the frames and events."""
        cameras, footage = self.cameras, self.cameras.footage
        if not overwrite:
            refuse_to_replace(self.folder, ("homography.txt", "alignment.png") * self.align)
        cameras.watch()  # so that a bad mask is named before anything is written
        targets = build(len({mark.id for mark in marks}) or 4)  # first, while no live frame grows stale
        with contextlib.ExitStack() as stack:
            pairs = stack.enter_context(contextlib.closing(footage.pairs()))
            first = next(pairs)
            picked = [] if marks else pick_boxes(to_rgb(first.leading), footage.pixel_aspect)
            marks = marks or [Mark(target, box) for target, box in enumerate(picked, 1)]
            marks = _from(
                first, [mark._replace(box=checked_first_box(mark.box, *first.size).tolist()) for mark in marks]
            )
            stack.enter_context(one_writer(self.folder))
            cameras.align(first, marks[0].box, self.align, self.folder)
            outputs = Outputs(self.folder, footage, sorted({mark.id for mark in marks}), self.overlay, self.lines)
            if footage.can_rewind:
                outputs.record = cameras.as_json() | {"tracker": self.tracker, "overlay": self.overlay}
            stack.enter_context(outputs)
            # Reading ahead would add to a live stream's delay.
            rest = pairs if footage.live else stack.enter_context(contextlib.closing(prefetch(pairs)))
            reached = cameras.track(
                progress(itertools.chain([first], rest), "tracking", footage.length),
                targets,
                marks,
                lambda pair, seen, results: outputs.add(pair.number, pair.time, seen.frame, results, seen.events),
            )
            if outputs.record:
                outputs.record["marks"] = [[mark.id, mark.frame, *mark.box] for mark in reached]
        if unreached := sorted({mark.id for mark in marks} - {mark.id for mark in reached}):
            log.warning("the footage ends before the first box of id %s", some(map(str, unreached)))
        return outputs.count, outputs.events


def _from(first: Pair, marks: list[Mark]) -> list[Mark]:
    """Without those of frames before --start, which do not show where the target is now."""
    earlier = (first.number - 1, first.time - _FRAME_TIME)
    kept = [mark for mark in marks if mark[2:] == (None, None) or not mark.is_due(*earlier)]
    if left_out := sorted({mark.id for mark in marks} - {mark.id for mark in kept}):
        raise PuraError(f"id {some(map(str, left_out))} has boxes only before --start; lower it, or give a later box")
    return kept
