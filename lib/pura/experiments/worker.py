"""One process's share of a run: its sequences through the scheduler, and their results into their folders."""

import contextlib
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

from pura.data.images import image_loader
from pura.data.prefetch import prefetch
from pura.data.sequence import Sequence
from pura.errors import PuraError, one_line
from pura.experiments.run import Run
from pura.experiments.run_folder import FORMAT, Course, RunFolder
from pura.files import write_bytes
from pura.models.torch_files import Unreadable, read_torch_file
from pura.tracker.loop import follow, from_first_boxes
from pura.tracker.scheduler import Steps, schedule
from pura.tracker.target import AnyTarget, Result
from pura.tracker.tracker import Targets

log = logging.getLogger(__name__)
_KEPT_TRACKERS, _KEPT_BYTES = 12, 2**30
_MOST_CROPPING_THREADS = 8
Failure = tuple[str, str]  # a sequence's name, and why


class Job(NamedTuple):
    folder: RunFolder
    sequence: Sequence


class Task(NamedTuple):
    """Jobs on the same frames; or, in a continual run, all of one folder's in their order."""

    jobs: list[Job]
    claim: Path | None  # under torchrun, the lock that tells the other processes who has them
    waits: bool = False  # for that lock

    @property
    def is_batched(self) -> bool:
        return self.jobs[0].folder.run.can_batch and not self.waits  # no lock may be held while waiting for another


class Frames:
    """A sequence as one condition shows it. It is decoded once for several passes, if it is small enough to keep."""

    def __init__(self, job: Job, is_shared: bool = False) -> None:
        self.run, self.sequence, self.room = job.folder.run, job.sequence, _KEPT_BYTES * is_shared
        self.kept: list[np.ndarray] = []

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter(self.kept) if self.kept else self._decoded()

    def _decoded(self) -> Iterator[np.ndarray]:
        run, sequence, frames = self.run, self.sequence, []
        start = int(sequence.labels.frames[0])
        for frame in prefetch(sequence.frames(start, image_loader(run.image_loader), run.corruption)):
            if frame.nbytes * len(sequence) <= self.room:
                frames.append(frame)
            yield frame
        self.kept = frames


@dataclass
class Worker:
    device: str
    batch: int
    on_frames: Callable[[int], object] = lambda count: None
    built: list[tuple[object, Targets]] = field(default_factory=list)

    def targets(self, run: Run) -> Targets:
        key = run.tracker, None if run.can_batch else run.seed  # a method that takes slots draws nothing
        for earlier, targets in self.built:
            if earlier == key:
                return targets
        torch.manual_seed(run.seed)
        targets = run.tracker.build(self.device, run.seed, self.batch if run.can_batch else 1)
        self.built = [(key, targets), *self.built][:_KEPT_TRACKERS]
        return targets

    def work(self, tasks: Iterable[Task], width: int) -> Iterator[Failure]:
        """Up to `width` tasks at a time. A tracker that cannot be built raises."""
        # On a CPU, the cores are the network's.
        threads = 1 if self.device == "cpu" else min(torch.get_num_threads(), _MOST_CROPPING_THREADS)
        for is_batched, alike in itertools.groupby(tasks, lambda task: task.is_batched):
            for failures in schedule(map(self._take, alike), width if is_batched else 1, threads):
                yield from failures

    def _take(self, task: Task) -> Steps[list[Failure]]:
        with contextlib.ExitStack() as stack:
            jobs, run, failures = task.jobs, task.jobs[0].folder.run, []
            if task.claim:
                task.claim.parent.mkdir(exist_ok=True)
                try:
                    stack.enter_context(filelock.FileLock(task.claim, thread_local=False).acquire(blocking=task.waits))
                except filelock.Timeout:
                    return []
                if not (waiting := [job for job in jobs if not job.folder.is_finished(job.sequence)]):
                    return []
                jobs = jobs if run.continual else waiting
            if run.continual:
                return (yield from self._continue(jobs, stack.enter_context(self.targets(run).taken())))
            passes = [jobs] if run.can_batch else [[job] for job in jobs]
            frames = Frames(jobs[0], len(passes) > 1)
            for together in passes:
                with contextlib.ExitStack() as taken:
                    targets = {taken.enter_context(self.targets(job.folder.run).taken()): job for job in together}
                    failures += yield from self._track(targets, frames)
            return failures

    def _continue(self, jobs: list[Job], target: AnyTarget) -> Steps[list[Failure]]:
        """Each sequence depends on all before it, so one that fails ends the stream."""
        names, path = [job.sequence.name for job in jobs], jobs[0].folder.stream_state
        can_save, done = hasattr(target.adapter, "state_dict"), 0
        with contextlib.suppress(Unreadable, FileNotFoundError):
            saved = read_torch_file(path)
            count = len(saved["done"])
            if can_save and saved["done"] == names[:count] and all(one.is_finished(its) for one, its in jobs[:count]):
                target.adapter.load_state_dict(saved["state"])
                done = count
        self.on_frames(sum(len(job.sequence) for job in jobs[:done]))
        for index in range(done, len(jobs)):
            if failures := (yield from self._track({target: jobs[index]}, Frames(jobs[index]), resets=not index)):
                return failures
            if can_save:
                content = io.BytesIO()
                torch.save(
                    {"format": FORMAT, "done": names[: index + 1], "state": target.adapter.state_dict()}, content
                )
                write_bytes(path, content.getbuffer())
        return []

    def _track(self, jobs: dict[AnyTarget, Job], frames: Frames, resets: bool = True) -> Steps[list[Failure]]:
        def write(results: dict[AnyTarget, Result]) -> None:
            for target, result in results.items():
                courses[target].add(result)
            self.on_frames(len(results))

        sequence = frames.sequence
        courses = {target: Course(sequence) for target in jobs}
        # Seeded for each sequence, so that neither the order nor the worker matters.
        for seed in (random.seed, np.random.seed, torch.manual_seed):
            seed(next(iter(jobs.values())).folder.run.seed)
        try:
            boxes = {target: job.folder.run.first_box(sequence) for target, job in jobs.items()}
            yield from follow(from_first_boxes(frames, boxes), write, resets)
            for target, job in jobs.items():
                job.folder.write(sequence, courses[target], target.updates)
        except Exception as error:  # users' trackers can raise anything, and the other sequences must still run
            log.debug("%s failed", sequence.name, exc_info=True)
            return [(sequence.name, str(error) if isinstance(error, PuraError) else one_line(error))]
        return []
