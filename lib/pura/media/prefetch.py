"""Decoding ahead of the network."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

Item = TypeVar("Item")
_MOST_AHEAD = 4


def prefetch(items: Iterable[Item], ahead: int = _MOST_AHEAD) -> Generator[Item, None, None]:
    """Yields `items`, which a thread makes `ahead` of time. None is no item. An error is raised in its item's place."""
    source = iter(items)
    with ThreadPoolExecutor(1) as thread:
        waiting = deque(thread.submit(next, source, None) for _ in range(ahead))
        while (item := waiting.popleft().result()) is not None:
            waiting.append(thread.submit(next, source, None))
            yield item


def prefetch_frames(frames: Iterator[np.ndarray], most_bytes: int) -> Iterator[np.ndarray]:
    """Yields one or more `frames`, and decodes as many ahead as fit into `most_bytes`."""
    first = next(frames)
    ahead = min(most_bytes // first.nbytes, _MOST_AHEAD)
    yield first
    del first  # or it would stay in memory to the end
    yield from prefetch(frames, ahead) if ahead else frames
