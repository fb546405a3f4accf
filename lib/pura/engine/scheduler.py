"""Running many targets on few forward passes.

Whatever needs a network is a generator. It yields requests, and finds them answered when it is resumed.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from pura.engine.requests import DecidedFrame, Engine, Estimate, Search, SetOnline, Start

Value = TypeVar("Value")
Work = Search | Start | SetOnline | DecidedFrame


@dataclass
class Request:
    """Work for an engine. The scheduler fills in `estimate`, `error` and `seconds`."""

    engine: Engine
    work: Work
    estimate: Estimate | None = None
    error: Exception | None = None
    seconds: float = 0  # its share of its batch's time


Steps = Generator[list[Request], None, Value]


class Slot(NamedTuple):
    """One target's place in an engine."""

    engine: Engine
    index: int  # type: ignore[assignment]


class Slots:
    """The free slots of one kind of tracker. Another engine is built when all are taken."""

    def __init__(self, build: Callable[[], Engine]) -> None:
        self.build = build
        self.free: list[Slot] = []
        self.first = self._add_engine()

    def take(self) -> Slot:
        """Removes a slot from the free ones."""
        if not self.free:
            self._add_engine()
        return self.free.pop()

    def _add_engine(self) -> Engine:
        engine = self.build()
        self.free += [Slot(engine, index) for index in reversed(range(engine.slots))]
        return engine


def together(several: Sequence[Steps[Value]]) -> Steps[list[Value]]:
    """Side by side, so that their requests share batches."""
    values: list[Any] = [None] * len(several)
    running = dict(enumerate(several))
    while running:
        requests = []
        for index, steps in list(running.items()):
            try:
                requests += next(steps)
            except StopIteration as stop:
                values[index] = stop.value
                del running[index]
        if requests:
            yield requests
    return values


def schedule(jobs: Iterable[Steps[Value]], width: int = 1, threads: int = 1) -> Iterator[Value]:
    """Keep `width` jobs running, and yield each one's value as it ends. Between batches, they run on `threads`."""
    waiting = iter(jobs)
    live: list[Steps[Value]] = []
    pool = ThreadPoolExecutor(threads) if min(threads, width) > 1 else None
    advance_all = pool.map if pool else map
    try:
        while True:
            requests: list[Request] = []
            advanced = list(zip(live, advance_all(_advance, live), strict=True))
            while advanced or len(live) < width:
                if not advanced:
                    job = next(waiting, None)
                    if job is None:
                        break
                    live.append(job)
                    advanced.append((job, _advance(job)))  # it takes its slots now, and so on this thread
                job, outcome = advanced.pop(0)
                if isinstance(outcome, StopIteration):
                    live.remove(job)
                    yield outcome.value
                else:
                    requests += outcome
            if not live:
                return
            _answer(requests)
    finally:
        if pool:
            pool.shutdown()
        for job in live:
            job.close()


def run_alone(job: Steps[Value]) -> Value:
    """Runs one job to its end, and returns its value."""
    (value,) = schedule([job])
    return value


def _advance(job: Steps[Any]) -> list[Request] | StopIteration:
    try:
        return next(job)
    except StopIteration as stop:
        return stop


def _answer(requests: list[Request]) -> None:
    batches: dict[object, list[Request]] = defaultdict(list)
    for request in requests:
        if isinstance(request.work, Search):
            batches[id(request.engine), len(request.work.streams)].append(request)
        else:
            batches[id(request)].append(request)
    for batch in batches.values():
        began = time.perf_counter()
        try:
            _run(batch)
        except Exception as error:  # it fails the sequences of this batch, and no others
            for request in batch:
                request.error = error
        share = (time.perf_counter() - began) / len(batch)
        for request in batch:
            request.seconds = share


def _run(batch: list[Request]) -> None:
    engine = batch[0].engine
    work = batch[0].work
    if isinstance(work, Start):
        engine.start(work)
    elif isinstance(work, SetOnline):
        engine.set_online(work)
    elif isinstance(work, DecidedFrame):
        engine.report(work)
    else:
        searches: list[Any] = [request.work for request in batch]
        for request, estimate in zip(batch, engine.locate(searches), strict=True):
            request.estimate = estimate
