"""Decoding ahead of the network."""

from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
_AHEAD = 4


def prefetch(items: Iterable[Item]) -> Generator[Item, None, None]:
    """The same items, none of which may be None, made a few ahead in a thread. Errors surface in their place."""
    source = iter(items)
    with ThreadPoolExecutor(1) as thread:
        waiting = deque(thread.submit(next, source, None) for _ in range(_AHEAD))
        while (item := waiting.popleft().result()) is not None:
            waiting.append(thread.submit(next, source, None))
            yield item
