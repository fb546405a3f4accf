"""Any stretch of a recording, forward or backward."""

import contextlib
import itertools
import math
from collections.abc import Generator
from dataclasses import replace

from pura.footage.pairing import Footage, Pair
from pura.media.prefetch import prefetch

_BLOCK_BYTES = 2**28  # of the frames that are held to be reversed


class Replay:
    """Reads the pairs of recorded footage by their numbers, which count from 1."""

    def __init__(self, footage: Footage) -> None:
        self.footage = footage
        self.times = footage.times()

    def pairs(self, first: int, last: int) -> Generator[Pair, None, None]:
        """From frame `first` to frame `last`, which may be the earlier one."""
        return self._forward(first, last) if first <= last else self._backward(first, last)

    def _forward(self, first: int, last: int) -> Generator[Pair, None, None]:
        footage = replace(self.footage, start=self.times[first - 1], end=math.inf)
        with contextlib.closing(prefetch(footage.pairs())) as pairs:
            yield from itertools.takewhile(lambda pair: pair.number <= last, pairs)

    def _backward(self, first: int, last: int) -> Generator[Pair, None, None]:
        """Reads blocks that grow, since a reader often stops after a few frames."""
        count = 8
        while first >= last:
            block = list(self._forward(max(first - count + 1, last), first))
            if not block:
                return
            yield from reversed(block)
            first -= count
            count = max(min(2 * count, _BLOCK_BYTES // (2 * block[0].leading.nbytes)), 1)
