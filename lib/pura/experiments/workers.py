"""Spreading sequences over workers, GPUs and machines."""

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

    def do(self, jobs: list[Job], on_frame: Callable[[], object] = lambda: None) -> Iterator[Outcome]:
        """Jobs on the same frames. A tracker that cannot be built raises."""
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
    return _track(_grouped(_unfinished(_own_part(jobs))), here, devices)


def _own_part(jobs: list[Job]) -> list[Job]:
    """Under torchrun, this process's."""
    return jobs[int(os.environ.get("RANK", 0)) :: int(os.environ.get("WORLD_SIZE", 1))]


def _unfinished(jobs: list[Job]) -> list[Job]:
    waiting = [job for job in jobs if not job.folder.is_finished(job.sequence)]
    if len(waiting) < len(jobs):
        log.info("%d of %d sequences are already finished", len(jobs) - len(waiting), len(jobs))
    return waiting


def _grouped(jobs: list[Job]) -> list[list[Job]]:
    groups = defaultdict(list)
    for job in jobs:
        groups[id(job.sequence), job.folder.run.corruption].append(job)
    return list(groups.values())


def _track(groups: list[list[Job]], here: Worker, devices: list[str]) -> list[str]:
    failed, devices = [], devices[: len(groups)]
    with progress(
        desc="tracking", total=sum(len(job.sequence) for jobs in groups for job in jobs), unit="frame"
    ) as bar:
        outcomes = (outcome for jobs in groups for outcome in here.do(jobs, bar.update))
        for sequence, problem in _in_processes(groups, devices, bar) if len(devices) > 1 else outcomes:
            if problem:
                log.error("%s: %s", sequence.name, problem)
                failed.append(sequence.name)
    return failed


def _devices(workers: int, gpus: int | None) -> list[str]:
    present = usable_gpus()
    if gpus and gpus > present:
        log.warning("--num_gpus is %d, but there are %d here", gpus, present)
    usable = present if gpus is None else min(gpus, present)
    first = int(os.environ.get("LOCAL_RANK", 0)) * workers
    return [f"cuda:{(first + index) % usable}" if usable else "cpu" for index in range(workers)]


def _in_processes(groups: list[list[Job]], devices: list[str], bar: "tqdm[Any]") -> Iterator[Outcome]:
    context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
    free_devices = context.SimpleQueue()
    for device in devices:
        free_devices.put(device)
    others = set(multiprocessing.active_children())
    threads = max(torch.get_num_threads() // len(devices), 1)
    plugins = sorted({method.__module__ for method in METHODS.values()} - {"__main__"})
    with ProcessPoolExecutor(len(devices), context, _start_worker, (free_devices, threads, plugins)) as pool:
        try:
            for future in as_completed([pool.submit(_do, jobs) for jobs in groups]):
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


def _do(jobs: list[Job]) -> list[Outcome]:
    return list(_worker.do(jobs))
