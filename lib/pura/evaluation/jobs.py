"""From the sequences that runs need to the tasks that are still to do, spread over workers, GPUs and machines."""

import hashlib
import logging
import math
import os
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from pura.datasets.sequence import Sequence
from pura.devices import select_device, usable_gpus
from pura.errors import PuraError, some
from pura.evaluation.processes import in_processes
from pura.evaluation.worker import TRACKERS_AT_ONCE, Job, Task, Worker, tracker_key
from pura.progress import progress

log = logging.getLogger(__name__)
_FASTEST_BATCH = 16  # as measured on a CPU


@dataclass(frozen=True)
class Execution:
    """How jobs are run, which does not change what they give."""

    overwrite: bool = False
    workers: int = 0
    gpus: int | None = None
    batch: int | None = None


def run_jobs(jobs: list[Job], execution: Execution) -> list[str]:
    """Claim the jobs' folders and track what is not finished yet. Returns the names of the sequences that failed."""
    if execution.overwrite and _processes() > 1:
        raise PuraError("under torchrun, --overwrite would delete other processes' results; empty the folder first")
    devices = _devices(execution.workers or execution.gpus or 1, execution.gpus)
    here = Worker(select_device(devices[0]), execution.batch or _FASTEST_BATCH)
    _claim_folders(jobs, here, execution.overwrite)
    alone = dict.fromkeys(job.folder.run.tracker.label for job in jobs if not job.folder.run.can_batch)
    if alone and (execution.batch or 1) > 1:
        log.warning("--batch has no effect on %s, which can follow only one target at a time", some(alone))
    waiting = {id(job) for job in jobs if not job.folder.is_finished(job.sequence)}
    for job in jobs:
        if id(job) in waiting and _processes() == 1:
            job.folder.forget(job.sequence.name)  # stale boxes must not be scored if this run dies
    if len(waiting) < len(jobs):
        log.info("%d of %d sequences are already finished", len(jobs) - len(waiting), len(jobs))
    return _track(_tasks(jobs, waiting), here, devices)


def stream_order(names: list[str], seed: int) -> list[str]:
    """The order of a continual run. A hash, unlike a library's generator, gives the same in every release."""
    return sorted(names, key=lambda name: hashlib.sha256(f"{seed}/{name}".encode(errors="surrogateescape")).digest())


def _claim_folders(jobs: list[Job], here: Worker, overwrite: bool) -> None:
    """Checks every folder, and only then changes any."""
    folders = {job.folder.path: job.folder for job in jobs}
    sequences: dict[Path, list[Sequence]] = defaultdict(list)
    for job in jobs:
        sequences[job.folder.path].append(job.sequence)
    for path, folder in folders.items():
        folder.check_names(sequences[path])
        if overwrite:
            here.targets(folder.run)  # nothing is removed unless the new run can start
        else:
            folder.check_is_free(sequences[path])
    for path, folder in folders.items():
        folder.claim(sequences[path], overwrite, here.device, here.batch if folder.run.can_batch else 1)


def _tasks(jobs: list[Job], waiting: set[int]) -> list[Task]:
    """The waiting jobs, grouped by their frames.

    They come in rounds of as many trackers as a worker keeps built. In a round, those that can share batches come
    first, and the longest sequences.
    """
    rounds = _round_of_each_folder(jobs)
    groups: dict[object, list[Job]] = defaultdict(list)
    for job in jobs:
        run = job.folder.run
        if run.continual:
            groups[job.folder.path].append(job)
        else:
            groups[rounds[job.folder.path], id(job.sequence), run.corruption, run.can_batch].append(job)
    tasks = []
    for group in groups.values():
        first = group[0]
        left = [job for job in group if id(job) in waiting]
        if not left:
            continue
        if first.folder.run.continual:
            by_name = {job.sequence.name: job for job in group}
            left = [by_name[name] for name in stream_order(list(by_name), first.folder.run.seed)]
        claim = first.folder.path / ".claims" / f"{first.sequence.name}.lock" if _processes() > 1 else None
        tasks.append(Task(left, claim))

    def order(task: Task) -> tuple[int, bool, int]:
        folder, sequence = task.jobs[0]
        return rounds[folder.path], not task.is_batched, -len(sequence)

    return sorted(tasks, key=order)


def _round_of_each_folder(jobs: list[Job]) -> dict[Path, int]:
    trackers: list[object] = []
    rounds = {}
    for path, folder in {job.folder.path: job.folder for job in jobs}.items():
        key = tracker_key(folder.run)
        if key not in trackers:
            trackers.append(key)
        rounds[path] = trackers.index(key) // TRACKERS_AT_ONCE
    return rounds


def _processes() -> int:
    return int(os.environ.get("WORLD_SIZE", 1))


def _track(tasks: list[Task], here: Worker, devices: list[str]) -> list[str]:
    failures: dict[tuple[str, str], None] = {}
    devices = devices[: len(tasks)]
    total = sum(len(job.sequence) for task in tasks for job in task.jobs)
    # The worker that is ready first must leave the others their share.
    width = min(here.batch, math.ceil(len(tasks) / (max(len(devices), 1) * _processes())))
    # Under torchrun, the second round waits for what others hold, and takes over from any that was lost.
    tasks = tasks + [task._replace(waits=True) for task in tasks if task.claim]
    with progress(desc="tracking", total=None if _processes() > 1 else total, unit="frame") as bar:
        here.on_frames = bar.update
        if len(devices) <= 1:
            failing = here.work(tasks, width)
        else:
            failing = in_processes(tasks, devices, here.batch, width, bar.update)
        for failure in failing:
            if failure not in failures:
                log.error("%s: %s", *failure)
                failures[failure] = None
    return [name for name, _ in failures]


def _devices(workers: int, gpus: int | None) -> list[str]:
    present = usable_gpus()
    if gpus and gpus > present:
        log.warning("--num_gpus is %d, but there are %d here", gpus, present)
    usable = present if gpus is None else min(gpus, present)
    first = int(os.environ.get("LOCAL_RANK", 0)) * workers
    return [f"cuda:{(first + index) % usable}" if usable else "cpu" for index in range(workers)]
