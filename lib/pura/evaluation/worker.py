"""One process's share of a run: its sequences through the scheduler, and their results into their folders."""

import contextlib
import functools
import io
import itertools
import logging
import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import filelock
import numpy as np
import torch

from pura.datasets.fingerprint import Fingerprint
from pura.datasets.sequence import Sequence
from pura.engine.scheduler import Steps, schedule
from pura.errors import PuraError, one_line
from pura.evaluation.frame_results import FrameResults
from pura.evaluation.run import Run
from pura.evaluation.run_folder import RunFolder
from pura.files import write_bytes
from pura.media.images import image_loader
from pura.media.prefetch import prefetch_frames
from pura.models.torch_files import Unreadable, read_torch_file
from pura.tracker.loop import AtFirstSize, follow, from_first_boxes
from pura.tracker.target import AnyTarget, Result
from pura.tracker.targets import Targets

log = logging.getLogger(__name__)
TRACKERS_AT_ONCE = 12
_STREAM_STATE_FORMAT = 1
_KEPT_BYTES = 2**30
_DECODED_AHEAD_BYTES = 2**27  # for all the sequences of a batch together
_MOST_CROPPING_THREADS = 8
Failure = tuple[str, str]  # a sequence's name, and why


class Job(NamedTuple):
    """A sequence to track, and the folder for its result."""

    folder: RunFolder
    sequence: Sequence


class Task(NamedTuple):
    """Jobs on the same frames; or, in a continual run, all of one folder's jobs in their order."""

    jobs: list[Job]
    claim: Path | None  # under torchrun, the lock that tells the other processes who has them
    waits: bool = False  # for that lock

    @property
    def is_batched(self) -> bool:
        return self.jobs[0].folder.run.can_batch and not self.waits  # no lock may be held while waiting for another


class Frames:
    """A sequence as one condition shows it. It is decoded once for several passes, if it is small enough to keep."""

    def __init__(self, job: Job, batch: int = 1, is_shared: bool = False) -> None:
        self.run = job.folder.run
        self.sequence = job.sequence
        self.bytes_ahead = _DECODED_AHEAD_BYTES // batch
        self.room = _KEPT_BYTES if is_shared else 0
        self.kept: list[np.ndarray] = []

    @functools.cached_property
    def fingerprint(self) -> Fingerprint:
        return Fingerprint(self.sequence)

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter(self.kept) if self.kept else self._decoded()

    def _decoded(self) -> Iterator[np.ndarray]:
        start = int(self.sequence.labels.frames[0])
        load = self.fingerprint.noting(image_loader(self.run.tracker.image_loader))
        frames = []
        for frame in prefetch_frames(self.sequence.frames(start, load, self.run.corruption), self.bytes_ahead):
            if frame.nbytes * len(self.sequence) <= self.room:
                frames.append(frame)
            yield frame
        self.kept = frames


def tracker_key(run: Run) -> object:
    """Equal for runs that can use one built tracker. A method that takes slots draws no random numbers."""
    return run.tracker, None if run.can_batch else run.seed


@dataclass
class Worker:
    """Tracks tasks on one device, and keeps the trackers that it has lately built."""

    device: str
    batch: int
    on_frames: Callable[[int], object] = lambda count: None
    built: list[tuple[object, Targets]] = field(default_factory=list)

    def targets(self, run: Run) -> Targets:
        key = tracker_key(run)
        for earlier, targets in self.built:
            if earlier == key:
                return targets
        torch.manual_seed(run.seed)
        targets = run.tracker.build(self.device, run.seed, self.batch if run.can_batch else 1)
        self.built = [(key, targets), *self.built][:TRACKERS_AT_ONCE]
        return targets

    def work(self, tasks: Iterable[Task], width: int) -> Iterator[Failure]:
        """Tracks up to `width` tasks at a time, and yields the failures. A tracker that cannot be built raises."""
        # On a CPU, the cores are the network's.
        threads = 1 if self.device == "cpu" else min(torch.get_num_threads(), _MOST_CROPPING_THREADS)
        for is_batched, alike in itertools.groupby(tasks, lambda task: task.is_batched):
            for failures in schedule(map(self._take, alike), width if is_batched else 1, threads):
                yield from failures

    def _take(self, task: Task) -> Steps[list[Failure]]:
        if task.claim is None:
            return (yield from self._run(task.jobs))
        task.claim.parent.mkdir(exist_ok=True)
        try:
            lock = filelock.FileLock(task.claim, thread_local=False).acquire(blocking=task.waits)
        except filelock.Timeout:
            return []
        with lock:
            waiting = [job for job in task.jobs if not job.folder.is_finished(job.sequence)]
            if not waiting:
                return []
            return (yield from self._run(task.jobs if waiting[0].folder.run.continual else waiting))

    def _run(self, jobs: list[Job]) -> Steps[list[Failure]]:
        run = jobs[0].folder.run
        if run.continual:
            with self.targets(run).taken() as target:
                return (yield from self._run_stream(jobs, target))
        passes = [jobs] if run.can_batch else [[job] for job in jobs]
        frames = Frames(jobs[0], self.batch if run.can_batch else 1, is_shared=len(passes) > 1)
        failures = []
        for together in passes:
            with contextlib.ExitStack() as stack:
                targets = {stack.enter_context(self.targets(job.folder.run).taken()): job for job in together}
                failures += yield from self._track(targets, frames)
        return failures

    def _run_stream(self, jobs: list[Job], target: AnyTarget) -> Steps[list[Failure]]:
        """A continual run. Each sequence depends on all before it, so one that fails ends the stream."""
        names = [job.sequence.name for job in jobs]
        path = jobs[0].folder.stream_state
        can_save = hasattr(target.adapter, "state_dict")
        done = _resume_stream(jobs, target) if can_save else 0
        if not done:
            path.unlink(missing_ok=True)
        for job in reversed(jobs[done:]):
            job.folder.forget(job.sequence.name)
        self.on_frames(sum(len(job.sequence) for job in jobs[:done]))
        for index in range(done, len(jobs)):
            failures = yield from self._track({target: jobs[index]}, Frames(jobs[index]), resets=index == 0)
            if failures:
                return failures
            if can_save:
                content = io.BytesIO()
                state = target.adapter.state_dict()
                torch.save({"format": _STREAM_STATE_FORMAT, "done": names[: index + 1], "state": state}, content)
                write_bytes(path, content.getbuffer())
        return []

    def _track(self, jobs: dict[AnyTarget, Job], frames: Frames, resets: bool = True) -> Steps[list[Failure]]:
        sequence = frames.sequence
        uniform = AtFirstSize(frames)
        collected = {target: FrameResults(sequence) for target in jobs}

        def collect(results: dict[AnyTarget, Result]) -> None:
            for target, result in results.items():
                collected[target].add(uniform.in_own_pixels(result))
            self.on_frames(len(results))

        # Seeded for each sequence, so that neither the order nor the worker matters.
        seed = next(iter(jobs.values())).folder.run.seed
        random.seed(seed)
        np.random.seed(seed)
        torch.manual_seed(seed)
        try:
            boxes = {target: job.folder.run.first_box(sequence) for target, job in jobs.items()}
            yield from follow(from_first_boxes(uniform, boxes), collect, resets)
            for target, job in jobs.items():
                job.folder.write(sequence, collected[target], target.updates, frames.fingerprint)
        except Exception as error:  # users' trackers can raise anything, and the other sequences must still run
            log.debug("%s failed", sequence.name, exc_info=True)
            return [(sequence.name, str(error) if isinstance(error, PuraError) else one_line(error))]
        return []


def _resume_stream(jobs: list[Job], target: AnyTarget) -> int:
    """Loads a continual run's saved state, if its sequences are still finished. Returns how many those are."""
    try:
        saved = read_torch_file(jobs[0].folder.stream_state)
    except (Unreadable, FileNotFoundError):
        return 0
    done = jobs[: len(saved["done"])]
    if saved["done"] != [job.sequence.name for job in done]:
        return 0
    if not all(job.folder.is_finished(job.sequence) for job in done):
        return 0
    target.adapter.load_state_dict(saved["state"])
    return len(done)
