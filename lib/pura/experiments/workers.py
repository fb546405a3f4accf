"""Spreading sequences over workers, GPUs and machines."""

import logging
import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import torch
from tqdm import tqdm

from pura.data.layouts import sequence_named
from pura.data.sequence import Sequence
from pura.data.tree import Entry
from pura.datasets.registry import benchmark_named
from pura.errors import PuraError, some
from pura.experiments.run import RunFolder
from pura.experiments.tracker_specs import AnyTracker, TrackerSpec
from pura.progress import progress

log = logging.getLogger(__name__)


class Job(NamedTuple):
    folder: RunFolder
    sequence: Sequence


@dataclass
class Worker:
    """Keeps its tracker for as long as the jobs ask for the same one."""

    device: str | None = None
    built: tuple[tuple[TrackerSpec, int], AnyTracker] | None = None

    def do(self, job: Job, on_frame: Callable[[], object] = lambda: None) -> str | None:
        """Returns why the sequence failed, if it did. A tracker that cannot be built raises."""
        run = job.folder.run
        if self.built is None or self.built[0] != (run.tracker, run.seed):
            self.built = (run.tracker, run.seed), run.tracker.build(self.device, run.seed)
        try:
            job.folder.track(self.built[1], job.sequence, on_frame)
        except PuraError as error:
            return str(error)
        except Exception as error:  # users' trackers can raise anything, and the other sequences must still run
            return " ".join(f"{type(error).__name__}: {error}".split())
        return None


_worker = Worker()


def open_benchmark(root: Entry, dataset: str, only: list[str] | None = None) -> tuple[list[Sequence], list[str]]:
    """The test sequences, longest first, and the names of those that cannot be opened."""
    benchmark = benchmark_named(dataset)
    folders = benchmark.folders(root)
    if only:
        folders = {name: folders[name] for name in (sequence_named(wanted, list(folders)) for wanted in only)}
    sequences, failed = [], []
    for name, folder in progress(folders.items(), "listing", leave=False, delay=2):
        try:
            sequences.append(benchmark.open(folder))
        except PuraError as error:
            log.error("%s", error)
            failed.append(name)
    return sorted(sequences, key=len, reverse=True), failed


def own_part(sequences: list[Sequence]) -> list[Sequence]:
    """Under torchrun, this process's part."""
    return sequences[int(os.environ.get("RANK", 0)) :: int(os.environ.get("WORLD_SIZE", 1))]


def run_jobs(jobs: list[Job], workers: int = 0, gpus: int | None = None) -> list[str]:
    """Track what is not finished yet, in the given order. Returns the names of the sequences that failed."""
    waiting = [job for job in jobs if not job.folder.is_finished(job.sequence)]
    if len(waiting) < len(jobs):
        log.info("%d of %d sequences are already finished", len(jobs) - len(waiting), len(jobs))
    if not waiting:
        return []
    devices, failed = _devices(min(workers or gpus or 1, len(waiting)), gpus), []
    with progress(desc="tracking", total=sum(len(job.sequence) for job in waiting), unit="frame") as bar:
        outcomes = _in_processes(waiting, devices, bar) if len(devices) > 1 else _here(waiting, devices[0], bar)
        for job, problem in outcomes:
            if problem:
                log.error("%s: %s", job.sequence.name, problem)
                failed.append(job.sequence.name)
    return failed


def failure_summary(failed: list[str]) -> str:
    return f"{len(failed)} failed ({some(dict.fromkeys(failed))}); fix the causes above and run the command again"


def _devices(workers: int, gpus: int | None) -> list[str]:
    present = torch.cuda.device_count()
    if gpus and gpus > present:
        log.warning("--num_gpus is %d, but there are %d here", gpus, present)
    usable = present if gpus is None else min(gpus, present)
    first = int(os.environ.get("LOCAL_RANK", 0)) * workers
    return [f"cuda:{(first + index) % usable}" if usable else "cpu" for index in range(workers)]


def _here(jobs: list[Job], device: str, bar: "tqdm[Any]") -> Iterator[tuple[Job, str | None]]:
    worker = Worker(_select(device))
    for job in jobs:
        yield job, worker.do(job, bar.update)


def _in_processes(jobs: list[Job], devices: list[str], bar: "tqdm[Any]") -> Iterator[tuple[Job, str | None]]:
    context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
    free_devices = context.SimpleQueue()
    for device in devices:
        free_devices.put(device)
    others = set(multiprocessing.active_children())
    threads = max(torch.get_num_threads() // len(devices), 1)
    with ProcessPoolExecutor(len(devices), context, _start_worker, (free_devices, threads)) as pool:
        try:
            futures = {pool.submit(_do, job): job for job in jobs}
            for future in as_completed(futures):
                bar.update(len(futures[future].sequence))
                yield futures[future], future.result()
        except BrokenProcessPool:
            raise PuraError(
                "a worker died, perhaps out of memory; run the command again with fewer --threads"
            ) from None
        except BaseException:
            # Otherwise the pool would first finish every queued sequence.
            for process in set(multiprocessing.active_children()) - others:
                process.terminate()
            raise


def _start_worker(free_devices: Any, threads: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    torch.set_num_threads(threads)
    cv2.setNumThreads(threads)
    _worker.device = _select(free_devices.get())


def _select(device: str) -> str:
    """Users' trackers call `.cuda()` without a number."""
    if device != "cpu":
        torch.cuda.set_device(device)
    return device


def _do(job: Job) -> str | None:
    return _worker.do(job)
