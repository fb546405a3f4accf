"""A user's footage, and how its images become the frames of a tracker."""

import contextlib
import logging
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from pura.engine.scheduler import run_alone
from pura.errors import PuraError
from pura.footage.alignment import Alignment, alignment_if_needed, estimate_alignment, quietly, write_estimate
from pura.footage.pairing import Footage, Pair
from pura.footage.prompts import Prompt
from pura.footage.synchrony import estimate_offset
from pura.footage.watch import CameraState, CameraWatch, WatchedFrame
from pura.tracker.loop import PromptedFrame, follow
from pura.tracker.scene import Scene
from pura.tracker.target import AnyTarget, Result
from pura.tracker.targets import Targets

log = logging.getLogger(__name__)
FORMAT = 1
Watch = Callable[[Pair, list[list[float]]], WatchedFrame]  # from a pair and the targets' latest boxes
Writer = Callable[[Pair, WatchedFrame, dict[int, Result]], object]


@dataclass
class Cameras:
    """The footage, with its alignment, its thermal polarity and its masks."""

    footage: Footage
    alignment: Alignment = field(default_factory=Alignment)
    polarity: str = "auto"
    masks: tuple[Path | None, Path | None] = (None, None)

    def __post_init__(self) -> None:
        if self.alignment.mapping is not None:
            self._check_can_align()

    def synchronize(self) -> None:
        """Sets the footage's offset from the motion in two recordings, if nothing else tells it and that is clear."""
        footage = self.footage
        if len(footage.locations) < 2 or not footage.can_rewind or footage.offset:
            return
        offset = None
        with quietly():
            offset = None if footage.has_shared_clock() else estimate_offset(footage)
        if offset is not None:
            log.info("by the motion in both streams, thermal began %+.2f s later; --offset sets that yourself", offset)
            self.footage = replace(footage, offset=offset)

    def align(
        self, first: Pair, box: list[float] | None, mode: str | None, folder: Path, overwrite: bool = False
    ) -> None:
        """Chooses the alignment. `mode` is `auto` to estimate one, `off` for none, or None for one if it is needed."""
        if mode == "auto":
            self._check_can_align()
            self.alignment = estimate_alignment(self.footage, first, box or [0, 0, *first.size])
        elif mode is None and self.alignment.mapping is None and all(self.footage.has):
            self.alignment = alignment_if_needed(self.footage, first)
        write_estimate(self.alignment, folder, overwrite)

    def watch(self, size: tuple[int, int] | None = None, state: CameraState | None = None) -> Watch:
        """A function that turns each pair into a frame.

        `size` is that of the frames; by default, the first pair's. `state` is what the cameras have done before.
        """
        watch = CameraWatch(self.polarity, self.alignment.mapping, *self.masks)
        watch.size = size
        watch.begin_in(state or CameraState())

        def see(pair: Pair, boxes: list[list[float]]) -> WatchedFrame:
            watch.size = watch.size or pair.size
            uses_visible, uses_thermal = self.alignment.uses
            visible = pair.visible if uses_visible else None
            thermal = pair.thermal if uses_thermal else None
            return watch(visible, thermal, boxes, pair.palette)

        return see

    def track(
        self,
        pairs: Iterable[Pair],
        targets: Targets,
        prompts: list[Prompt],
        write: Writer,
        see: Watch | None = None,
        backward: bool = False,
    ) -> None:
        """Tracks each prompted target, and writes every frame's results.

        `see` is a watch that has seen the earlier frames.
        With `backward`, the pairs come in falling order, and each prompt has its frame.
        """
        with contextlib.ExitStack() as stack:
            tracks = _Tracks(
                prompts, lambda: stack.enter_context(targets.taken()), see or self.watch(), write, backward
            )
            run_alone(follow(tracks.frames(pairs), tracks.write))

    def as_json(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "footage": self.footage.as_json(),
            "homography": None if self.alignment.mapping is None else self.alignment.mapping.tolist(),
            "uses": self.alignment.uses,
            "polarity": self.polarity,
            "masks": [str(mask.resolve()) if mask else None for mask in self.masks],
        }

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> "Cameras":
        footage = Footage(**record["footage"] | {"end": record["footage"]["end"] or math.inf})
        mapping = np.array(record["homography"], float).reshape(3, 3) if record["homography"] else None
        visible_mask, thermal_mask = (Path(mask) if mask else None for mask in record["masks"])
        return cls(footage, Alignment(mapping, tuple(record["uses"])), record["polarity"], (visible_mask, thermal_mask))

    def _check_can_align(self) -> None:
        if not all(self.footage.has):
            raise PuraError("an alignment needs two streams; give both --visible and --thermal")


class _Tracks:
    """The source and the writer that `follow` needs, for targets with ids."""

    def __init__(
        self, prompts: list[Prompt], take: Callable[[], AnyTarget], see: Watch, write: Writer, backward: bool
    ) -> None:
        self.take, self.see, self.write_frame = take, see, write
        self.waiting: dict[int, list[Prompt]] = {prompt.id: [] for prompt in prompts}  # each id's, the next one last
        self.backward = backward
        for prompt in sorted(prompts, key=lambda prompt: prompt.frame or prompt.time or 0, reverse=not backward):
            self.waiting[prompt.id].append(prompt)
        self.targets: dict[int, AnyTarget] = {}
        self.latest: dict[int, Result] = {}
        self.scene = Scene()

    def frames(self, pairs: Iterable[Pair]) -> Iterator[PromptedFrame]:
        for pair in pairs:
            due = self._due_boxes(pair)
            tracked = [result.box for target_id, result in self.latest.items() if target_id not in due]
            self.pair = pair
            self.seen = self.see(pair, [*due.values(), *tracked])
            for target_id, result in self.latest.items():
                self.seen.tell(self.targets[target_id], result.box)
            self.scene.keep_apart([self.targets[target_id] for target_id in self.latest if target_id not in due])
            self.targets |= {target_id: self.take() for target_id in due if target_id not in self.targets}
            yield PromptedFrame(self.seen.frame, {self.targets[target_id]: box for target_id, box in due.items()})

    def write(self, results: dict[AnyTarget, Result]) -> None:
        self.latest = {target_id: results[self.targets[target_id]] for target_id in sorted(self.targets)}
        self.write_frame(self.pair, self.seen, self.latest)

    def _due_boxes(self, pair: Pair) -> dict[int, list[float]]:
        due = {}
        for target_id, later in self.waiting.items():
            while later and self._is_due(later[-1], pair):
                due[target_id] = later.pop().box
        return due

    def _is_due(self, prompt: Prompt, pair: Pair) -> bool:
        if self.backward:
            return prompt.frame is not None and pair.number <= prompt.frame
        return prompt.is_due(pair.number, pair.time)
