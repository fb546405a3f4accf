"""`pura track`'s work: from footage and prompts to a folder of results."""

import bisect
import contextlib
import itertools
import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TextIO

from pura.errors import PuraError, some
from pura.files import one_writer
from pura.footage.cameras import Cameras
from pura.footage.history import CameraHistory
from pura.footage.outputs import Outputs, refuse_to_replace
from pura.footage.pairing import Footage, Pair
from pura.footage.prompts import Prompt
from pura.footage.replay import Replay
from pura.footage.watch import WatchedFrame
from pura.media.prefetch import prefetch
from pura.progress import progress
from pura.tracker.inputs import checked_first_box
from pura.tracker.target import Result
from pura.tracker.targets import Targets

log = logging.getLogger(__name__)
_FRAME_TIME = 0.15  # seconds, of a slow camera


@dataclass
class Tracking:
    """The settings of one `pura track`."""

    cameras: Cameras
    folder: Path
    align: str | None = None  # as for `Cameras.align`
    overlay: bool = True
    lines: TextIO | None = None  # for JSON lines
    tracker: dict[str, Any] = field(default_factory=dict)  # its flags, for the record
    backward: bool = False  # whether the frames before each target's first prompt are tracked too

    def run(self, build: Callable[[int], Targets], prompts: list[Prompt], overwrite: bool) -> tuple[int, Counter[str]]:
        """Tracks, and returns the counts of frames and of camera events. `build` is given the number of targets."""
        cameras = self.cameras
        footage = self.cameras.footage
        if not overwrite:
            refuse_to_replace(self.folder, ["homography.txt", "alignment.png"] if self.align == "auto" else [])
        if self.backward and not footage.can_rewind:
            raise PuraError("--backward needs a recording; record the stream, and give the file")
        cameras.watch()  # so that a bad mask is named before anything is written
        ids = sorted({prompt.id for prompt in prompts})
        targets = build(len(ids))  # first, while no live frame grows stale
        outputs = Outputs(self.folder, footage, ids, self.overlay, self.lines)
        started: set[int] = set()
        earlier: dict[int, dict[int, Result]] = {}

        def write(pair: Pair, seen: WatchedFrame, results: dict[int, Result]) -> None:
            started.update(results)
            results = earlier.get(pair.number, {}) | results
            outputs.add(pair.number, pair.time, seen.frame, dict(sorted(results.items())), seen.events)

        with contextlib.ExitStack() as stack:
            pairs = stack.enter_context(contextlib.closing(footage.pairs()))
            first = next(pairs)
            prompts = _usable(prompts, first)
            stack.enter_context(one_writer(self.folder))
            cameras.align(first, prompts[0].box, self.align, self.folder, overwrite)
            if footage.can_rewind:
                outputs.record = cameras.as_json() | {"tracker": self.tracker, "overlay": self.overlay}
                outputs.record |= {"backward": self.backward, "folder": str(self.folder.absolute())}
                outputs.prompts = _at_their_frames(prompts, footage, first)
            stack.enter_context(outputs)
            if self.backward:
                earlier = _before_first_prompts(cameras, targets, outputs.prompts, first)
            # Reading ahead would add to a live stream's delay.
            rest = pairs if footage.live else stack.enter_context(contextlib.closing(prefetch(pairs)))
            shown = progress(itertools.chain([first], rest), "tracking", footage.length)
            cameras.track(shown, targets, prompts, write)
        if never_started := sorted(set(ids) - started):
            log.warning("the footage ends before the first box of id %s", some(map(str, never_started)))
        return outputs.count, outputs.events


def _before_first_prompts(
    cameras: Cameras, targets: Targets, prompts: list[Prompt], first: Pair
) -> dict[int, dict[int, Result]]:
    """By frame and id, the results from tracking the targets backward, each from its first prompt."""
    replay = Replay(cameras.footage)
    latest_first = sorted(prompts, key=lambda prompt: prompt.frame or 0, reverse=True)
    starts = {prompt.id: prompt for prompt in latest_first}  # each id keeps its earliest
    earlier: dict[int, dict[int, Result]] = {}

    def keep(pair: Pair, seen: WatchedFrame, results: dict[int, Result]) -> None:
        earlier[pair.number] = results

    latest = max((prompt.frame or 0 for prompt in starts.values()), default=first.number)
    history = CameraHistory(cameras, first.size)
    watch = cameras.watch(first.size)
    for pair in progress(replay.pairs(first.number, latest), "watching", latest - first.number + 1, leave=False):
        history.note(pair.number, watch(pair, []))
    pairs = progress(replay.pairs(latest, first.number), "backward", latest - first.number + 1)
    cameras.track(pairs, targets, list(starts.values()), keep, history.watch_from(latest), backward=True)
    return earlier


def _at_their_frames(prompts: list[Prompt], footage: Footage, first: Pair) -> list[Prompt]:
    """The prompts with their frames' numbers, without those after the footage's end."""
    if all(prompt.is_due(first.number, first.time) for prompt in prompts):  # spares some videos a whole decoding
        return [Prompt(prompt.id, prompt.box, first.number) for prompt in prompts]
    times = footage.times()
    numbers = range(first.number, footage.last_number(times) + 1)

    def frame_of(prompt: Prompt) -> int:
        return first.number + bisect.bisect(numbers, False, key=lambda number: prompt.is_due(number, times[number - 1]))

    return [Prompt(prompt.id, prompt.box, frame) for prompt in prompts if (frame := frame_of(prompt)) in numbers]


def _usable(prompts: list[Prompt], first: Pair) -> list[Prompt]:
    """The checked prompts, without those before `--start`, which do not show where the target is now."""
    kept = []
    for prompt in prompts:
        box = checked_first_box(prompt.box, *first.size).tolist()
        has_no_time = prompt.frame is None and prompt.time is None
        if has_no_time or not prompt.is_due(first.number - 1, first.time - _FRAME_TIME):
            kept.append(prompt._replace(box=box))
    left_out = sorted({prompt.id for prompt in prompts} - {prompt.id for prompt in kept})
    if left_out:
        raise PuraError(f"id {some(map(str, left_out))} has boxes only before --start; lower it, or give a later box")
    return kept
