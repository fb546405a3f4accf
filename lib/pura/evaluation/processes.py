"""Worker processes, each of which takes the next waiting task whenever it has a free slot."""

import multiprocessing
import os
import queue
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any

import cv2
import torch

from pura import plugins
from pura.datasets.registry import BENCHMARKS
from pura.devices import select_device
from pura.errors import PuraError
from pura.evaluation.worker import Failure, Task, Worker
from pura.models.encoders.registry import ENCODERS
from pura.tta.registry import ADAPTERS, PREPROCESSORS

_POLL = 0.2  # seconds
_shared: dict[str, Any] = {}


def in_processes(
    tasks: list[Task], devices: list[str], batch: int, width: int, on_frames: Callable[[int], object]
) -> Iterator[Failure]:
    """Runs the tasks in a process for each of the `devices`, and yields the failures."""
    context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
    shared: dict[str, Any] = {"taken": context.Value("q"), "frames": context.Value("q"), "failures": context.Queue()}
    others = set(multiprocessing.active_children())
    shown = 0
    threads = max(torch.get_num_threads() // len(devices), 1)
    with ProcessPoolExecutor(len(devices), context, _start, (shared, threads, _registering_modules())) as pool:
        try:
            running = [pool.submit(_work, tasks, device, batch, width) for device in devices]
            while running:
                try:
                    yield shared["failures"].get(timeout=_POLL)
                except queue.Empty:
                    for ended in [future for future in running if future.done()]:
                        running.remove(ended)
                        yield from ended.result()
                done = shared["frames"].value
                on_frames(done - shown)
                shown = done
        except BrokenProcessPool:
            raise PuraError("a worker died, perhaps out of memory; run again with fewer --threads") from None
        except BaseException:
            # Otherwise the pool would first finish every waiting sequence.
            for process in set(multiprocessing.active_children()) - others:
                process.terminate()
            raise


def _registering_modules() -> list[str]:
    """The plugins, and whatever else has registered something from Python."""
    methods = [entry for entry in (ADAPTERS | PREPROCESSORS).values() if isinstance(entry, type)]
    kinds = (*methods, *ENCODERS.values(), *map(type, BENCHMARKS.values()))
    return [*plugins.LOADED, *sorted({kind.__module__ for kind in kinds} - {"__main__"})]


def _start(shared: dict[str, Any], threads: int, modules: list[str]) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    plugins.load_plugins(modules)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.environ["OMP_NUM_THREADS"] = str(threads)  # for ONNX Runtime
    torch.set_num_threads(threads)
    cv2.setNumThreads(threads)
    _shared.update(shared)


def _end_with_parent() -> None:
    """Ends this process when its parent ends, also if that is killed outright."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _work(tasks: list[Task], device: str, batch: int, width: int) -> list[Failure]:
    """Runs tasks until none waits. It sends each failure at once, and returns them too, since the queue may lag."""

    def waiting() -> Iterator[Task]:
        while (index := _add(_shared["taken"], 1)) < len(tasks):
            yield tasks[index]

    worker = Worker(select_device(device), batch, lambda count: _add(_shared["frames"], count))
    failures = []
    for failure in worker.work(waiting(), width):
        _shared["failures"].put(failure)
        failures.append(failure)
    return failures


def _add(counter: Any, amount: int) -> int:
    """Adds to a counter that the processes share, and returns its earlier value."""
    with counter.get_lock():
        counter.value += amount
        return int(counter.value - amount)
