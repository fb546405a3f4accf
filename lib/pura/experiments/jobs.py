"""From the sequences that runs need to the tasks that are still to do, spread over workers, GPUs and machines."""

import hashlib
import logging
import os
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from pura.data.sequence import Sequence
from pura.devices import select_device, usable_gpus
from pura.errors import PuraError, some
from pura.experiments.processes import in_processes
from pura.experiments.run_folder import RunFolder
from pura.experiments.worker import Job, Task, Worker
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
    jobs = _claimed(jobs, here, execution.overwrite)
    alone = dict.fromkeys(job.folder.run.tracker.label for job in jobs if not job.folder.run.can_batch)
    if alone and (execution.batch or 1) > 1:
        log.warning("--batch has no effect on %s, which can follow only one target at a time", some(alone))
    waiting = {id(job) for job in jobs if not job.folder.is_finished(job.sequence)}
    if len(waiting) < len(jobs):
        log.info("%d of %d sequences are already finished", len(jobs) - len(waiting), len(jobs))
    return _track(_tasks(jobs, waiting), here, devices)


def stream_order(names: list[str], seed: int) -> list[str]:
    """Of a continual run. A hash, unlike a library's generator, gives the same order in every release."""
    return sorted(names, key=lambda name: hashlib.sha256(f"{seed}/{name}".encode(errors="surrogateescape")).digest())


def _claimed(jobs: list[Job], here: Worker, overwrite: bool) -> list[Job]:
    sequences: dict[Path, list[Sequence]] = defaultdict(list)
    for job in jobs:
        sequences[job.folder.path].append(job.sequence)
    asked = {job.folder.path: job.folder for job in jobs}
    folders: dict[Path, RunFolder] = asked if overwrite else {path: one.as_begun() for path, one in asked.items()}
    for path, folder in folders.items():
        if overwrite:
            here.targets(folder.run)  # nothing is removed unless the new run can start
        else:
            folder.check_is_free(sequences[path])
    if older := [str(path) for path, folder in folders.items() if folder != asked[path]]:
        message = "%s: an earlier release began this, so it goes on with that one's %s; --overwrite tracks it anew"
        log.warning(message, some(older, 2), "auto (now early_bn) and precision")
    for path, folder in folders.items():
        folder.claim(sequences[path], overwrite, here.device, here.batch if folder.run.can_batch else 1)
    return [Job(folders[job.folder.path], job.sequence) for job in jobs]


def _tasks(jobs: list[Job], waiting: set[int]) -> list[Task]:
    """The waiting jobs, grouped by their frames: first those that can share batches, and the longest first."""
    groups = defaultdict(list)
    for job in jobs:
        run = job.folder.run
        groups[job.folder.path if run.continual else (id(job.sequence), run.corruption, run.can_batch)].append(job)
    tasks = []
    for group in groups.values():
        first, left = group[0], [job for job in group if id(job) in waiting]
        claim = first.folder.path / ".claims" / f"{first.sequence.name}.lock" if _processes() > 1 else None
        if left and first.folder.run.continual:
            named = {job.sequence.name: job for job in group}
            left = [named[name] for name in stream_order(list(named), first.folder.run.seed)]
        tasks += [Task(left, claim)] * bool(left)
    return sorted(tasks, key=lambda task: (not task.is_batched, -len(task.jobs[0].sequence)))


def _processes() -> int:
    return int(os.environ.get("WORLD_SIZE", 1))


def _track(tasks: list[Task], here: Worker, devices: list[str]) -> list[str]:
    failures: dict[tuple[str, str], None] = {}
    devices, total = devices[: len(tasks)], sum(len(job.sequence) for task in tasks for job in task.jobs)
    # The worker that is ready first must leave the others their share.
    width = min(here.batch, -(-len(tasks) // (max(len(devices), 1) * _processes())))
    # Under torchrun, the second round waits for what others hold, and takes over from any that was lost.
    tasks = tasks + [task._replace(waits=True) for task in tasks if task.claim]
    with progress(desc="tracking", total=None if _processes() > 1 else total, unit="frame") as bar:
        here.on_frames = bar.update
        in_turn = len(devices) <= 1
        for failure in (
            here.work(tasks, width) if in_turn else in_processes(tasks, devices, here.batch, width, bar.update)
        ):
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
