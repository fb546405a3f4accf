"""Tracking users' own footage."""

import contextlib
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from pura.data.images import join_modalities, resized, to_rgb
from pura.data.prefetch import prefetch
from pura.errors import PuraError
from pura.files import one_writer
from pura.footage.alignment import Alignment, estimate_alignment, warn_if_unaligned
from pura.footage.outputs import Outputs, refuse_earlier_run
from pura.footage.pairing import Footage, Pair
from pura.footage.picker import pick_boxes
from pura.footage.thermal import ThermalView
from pura.progress import progress
from pura.tracker.group import TrackerGroup
from pura.tracker.inputs import checked_first_box
from pura.tracker.loop import Tracker, signals_of


@dataclass
class Tracking:
    footage: Footage
    folder: Path
    homography: np.ndarray | None = None
    align: bool = False
    polarity: str = "auto"
    overlay: bool = True
    lines: TextIO | None = None  # for JSON lines

    def run(self, build: Callable[[], Tracker], boxes: list[list[float]], overwrite: bool) -> int:
        """Without `boxes`, the user picks them. Returns the number of frames."""
        footage = self.footage
        if (self.align or self.homography is not None) and not all(footage.has):
            raise PuraError("an alignment needs two streams; give both --visible and --thermal")
        if not overwrite:
            refuse_earlier_run(self.folder)
        group, self.view = TrackerGroup(build), ThermalView(self.polarity)  # first, while no live frame grows stale
        with contextlib.ExitStack() as stack:
            pairs = stack.enter_context(contextlib.closing(footage.pairs()))
            first = next(pairs)
            leading = to_rgb(next(image for image in first[2:] if image is not None))
            self.size = leading.shape[1], len(leading)
            boxes = [checked_first_box(box, *self.size).tolist() for box in boxes or pick_boxes(leading)]
            stack.enter_context(one_writer(self.folder))
            self.alignment = self._alignment(first, boxes[0])
            outputs = stack.enter_context(Outputs(self.folder, footage.rate, footage.has, self.overlay, self.lines))
            # Reading ahead would add to a live stream's delay.
            rest = pairs if footage.live else stack.enter_context(contextlib.closing(prefetch(pairs)))
            results: list[dict[str, Any]] = [{"target_bbox": box, "confidence": 1, "lost": False} for box in boxes]
            for pair in progress(itertools.chain([first], rest), "tracking", footage.length):
                frame = self._frame(pair, [result["target_bbox"] for result in results])
                if pair is first:
                    group.initialize(frame, boxes)
                else:
                    results = group.track(frame)
                outputs.add(pair, frame, results, signals_of(group.trackers[0]).get("shift"))
        return outputs.count

    def _alignment(self, first: Pair, box: list[float]) -> Alignment:
        if self.align:
            return estimate_alignment(self.footage, first, box, self.folder)
        if self.homography is None and all(self.footage.has):
            warn_if_unaligned(self.footage, first)
        return Alignment(self.homography)

    def _frame(self, pair: Pair, boxes: list[list[float]]) -> np.ndarray:
        visible, thermal = (image if used else None for image, used in zip(pair[2:], self.alignment.uses, strict=True))
        if thermal is not None:
            thermal = self.view.shown(self.alignment.warp(thermal, *self.size), boxes)
        elif visible is None:
            return np.zeros((*self.size[::-1], 6), np.uint8)
        return join_modalities(None if visible is None else resized(to_rgb(visible), *self.size), thermal)
