"""Spreading sequences over workers, GPUs and machines."""

import contextlib
import logging
import multiprocessing
import os
import signal
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import filelock
import numpy as np
import torch
from tqdm import tqdm

from pura.data.images import image_loader
from pura.data.prefetch import prefetch
from pura.data.sequence import Sequence
from pura.devices import usable_gpus, use_full_precision
from pura.errors import PuraError, one_line
from pura.experiments.foreign import import_users_module
from pura.experiments.run import Run, RunFolder
from pura.experiments.tracker_specs import TrackerSpec
from pura.progress import progress
from pura.tracker.loop import AnyTracker
from pura.tta.registry import METHODS

log = logging.getLogger(__name__)


_KEPT_TRACKERS, _KEPT_BYTES = 12, 2**30
Outcome = tuple[Sequence, str | None]  # with why it failed, if it did


class Job(NamedTuple):
    folder: RunFolder
    sequence: Sequence


class Task(NamedTuple):
    """Jobs on the same frames."""

    jobs: list[Job]
    claim: Path | None  # under torchrun, the lock that tells the other processes who has them
    waits: bool = False  # for that lock


class Frames:
    """A sequence as one condition shows it. It is decoded once for all its jobs, if it is small enough to keep."""

    def __init__(self, job: Job, is_shared: bool, on_frame: Callable[[], object]) -> None:
        self.job, self.room, self.on_frame = job, _KEPT_BYTES * is_shared, on_frame
        self.kept: list[np.ndarray] = []

    def __iter__(self) -> Iterator[np.ndarray]:
        for frame in self.kept or self._decoded():
            yield frame
            self.on_frame()

    def _decoded(self) -> Iterator[np.ndarray]:
        run, sequence, frames = self.job.folder.run, self.job.sequence, []
        for frame in prefetch(
            sequence.frames(int(sequence.labels.frames[0]), image_loader(run.image_loader), run.corruption)
        ):
            if frame.nbytes * len(sequence) <= self.room:
                frames.append(frame)
            yield frame
        self.kept = frames


@dataclass
class Worker:
    device: str | None = None
    built: list[tuple[TrackerSpec, int, AnyTracker]] = field(default_factory=list)

    def tracker(self, run: Run) -> AnyTracker:
        for spec, seed, tracker in self.built:
            if (spec, seed) == (run.tracker, run.seed):
                return tracker
        torch.manual_seed(run.seed)
        self.built = [(run.tracker, run.seed, run.tracker.build(self.device, run.seed)), *self.built][:_KEPT_TRACKERS]
        return self.built[0][2]

    def take(self, task: Task, on_frame: Callable[[], object] = lambda: None) -> Iterator[Outcome]:
        """A tracker that cannot be built raises."""
        if task.claim is None:
            yield from self._do(task.jobs, on_frame)
            return
        task.claim.parent.mkdir(exist_ok=True)
        with contextlib.suppress(filelock.Timeout), filelock.FileLock(task.claim).acquire(blocking=task.waits):
            if jobs := [job for job in task.jobs if not job.folder.is_finished(job.sequence)]:
                yield from self._do(jobs, on_frame)

    def _do(self, jobs: list[Job], on_frame: Callable[[], object]) -> Iterator[Outcome]:
        frames = Frames(jobs[0], len(jobs) > 1, on_frame)
        for folder, sequence in jobs:
            tracker, problem = self.tracker(folder.run), None
            try:
                folder.track(tracker, sequence, frames)
            except Exception as error:  # users' trackers can raise anything, and the other sequences must still run
                log.debug("%s failed", sequence.name, exc_info=True)
                problem = str(error) if isinstance(error, PuraError) else one_line(error)
            yield sequence, problem


_worker = Worker()


def run_jobs(jobs: list[Job], overwrite: bool = False, workers: int = 0, gpus: int | None = None) -> list[str]:
    """Claim the jobs' folders and track what is not finished yet. Returns the names of the sequences that failed."""
    if overwrite and _is_shared():
        raise PuraError("under torchrun, --overwrite would delete other processes' results; empty the folder first")
    folders: dict[Path, tuple[RunFolder, list[str]]] = {}
    for folder, sequence in jobs:
        folders.setdefault(folder.path, (folder, []))[1].append(sequence.name)
    devices = _devices(workers or gpus or 1, gpus)
    here = Worker(_select(devices[0]))
    for folder, names in folders.values():
        if overwrite:
            here.tracker(folder.run)  # nothing is removed unless the new run can start
        else:
            folder.check_is_free(names)
    for folder, names in folders.values():
        folder.claim(names, overwrite, devices[0])
    waiting = {id(job) for job in jobs if not job.folder.is_finished(job.sequence)}
    if len(waiting) < len(jobs):
        log.info("%d of %d sequences are already finished", len(jobs) - len(waiting), len(jobs))
    return _track(_tasks(jobs, waiting), here, devices)


def _tasks(jobs: list[Job], waiting: set[int]) -> list[Task]:
    """The waiting jobs, grouped by their frames, longest first."""
    groups = defaultdict(list)
    for job in jobs:
        groups[id(job.sequence), job.folder.run.corruption].append(job)
    tasks = []
    for group in sorted(groups.values(), key=lambda group: -len(group[0].sequence)):
        claim = group[0].folder.path / ".claims" / f"{group[0].sequence.name}.lock" if _is_shared() else None
        tasks.append(Task([job for job in group if id(job) in waiting], claim))
    return [task for task in tasks if task.jobs]


def _is_shared() -> bool:
    return int(os.environ.get("WORLD_SIZE", 1)) > 1


def _track(tasks: list[Task], here: Worker, devices: list[str]) -> list[str]:
    problems: dict[tuple[str, str], None] = {}
    devices, total = devices[: len(tasks)], sum(len(job.sequence) for task in tasks for job in task.jobs)
    # Under torchrun, the second round waits for what others hold, and takes over from any that was lost.
    tasks = tasks + [task._replace(waits=True) for task in tasks if task.claim]
    with progress(desc="tracking", total=None if _is_shared() else total, unit="frame") as bar:
        outcomes = (outcome for task in tasks for outcome in here.take(task, bar.update))
        for sequence, problem in _in_processes(tasks, devices, bar) if len(devices) > 1 else outcomes:
            if problem and (sequence.name, problem) not in problems:
                log.error("%s: %s", sequence.name, problem)
                problems[sequence.name, problem] = None
    return [name for name, _ in problems]


def _devices(workers: int, gpus: int | None) -> list[str]:
    present = usable_gpus()
    if gpus and gpus > present:
        log.warning("--num_gpus is %d, but there are %d here", gpus, present)
    usable = present if gpus is None else min(gpus, present)
    first = int(os.environ.get("LOCAL_RANK", 0)) * workers
    return [f"cuda:{(first + index) % usable}" if usable else "cpu" for index in range(workers)]


def _in_processes(tasks: list[Task], devices: list[str], bar: "tqdm[Any]") -> Iterator[Outcome]:
    context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
    free_devices = context.SimpleQueue()
    for device in devices:
        free_devices.put(device)
    others = set(multiprocessing.active_children())
    threads = max(torch.get_num_threads() // len(devices), 1)
    plugins = sorted({method.__module__ for method in METHODS.values()} - {"__main__"})
    with ProcessPoolExecutor(len(devices), context, _start_worker, (free_devices, threads, plugins)) as pool:
        try:
            for future in as_completed([pool.submit(_take, task) for task in tasks]):
                for sequence, problem in future.result():
                    bar.update(len(sequence))
                    yield sequence, problem
        except BrokenProcessPool:
            raise PuraError(
                "a worker died, perhaps out of memory; run the command again with fewer --threads"
            ) from None
        except BaseException:
            # Otherwise the pool would first finish every queued sequence.
            for process in set(multiprocessing.active_children()) - others:
                process.terminate()
            raise


def _start_worker(free_devices: Any, threads: int, plugins: list[str]) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    for name in plugins:
        import_users_module(name)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    torch.set_num_threads(threads)
    cv2.setNumThreads(threads)
    _worker.device = _select(free_devices.get())


def _end_with_parent() -> None:
    """Also when it is killed outright."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _select(device: str) -> str:
    """Users' trackers call `.cuda()` without a number."""
    if device != "cpu":
        torch.cuda.set_device(device)
        use_full_precision()
    return device


def _take(task: Task) -> list[Outcome]:
    return list(_worker.take(task))
