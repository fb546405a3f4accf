"""A batch whose tensors never move, so that a GPU can replay its step as one CUDA graph."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pura.engine.requests import Search

_WARM_UP_RUNS = 3


class SearchBatch(NamedTuple):
    """The fields of several searches, as tensors."""

    slots: Tensor
    pixels: Tensor
    streams: Tensor
    window: Tensor
    adapts: Tensor

    @classmethod
    def of(cls, searches: Sequence[Search]) -> "SearchBatch":
        slots, pixels, streams, window, adapts = map(np.array, zip(*searches, strict=True))
        return cls(*map(torch.from_numpy, (slots, pixels, streams, window.astype(np.float32), adapts)))


class StaticBatch:
    """Always `size` rows. Those that are not needed look at a spare slot, and change nothing."""

    def __init__(self, step: Callable[[SearchBatch], Tensor], example: Search, size: int, device: torch.device) -> None:
        self.step = step
        self.spare = size
        self.graph = None
        idle = SearchBatch.of([example._replace(slot=self.spare, adapts=False)] * size)
        self.staged = SearchBatch(*(part.pin_memory() for part in idle)) if device.type == "cuda" else idle
        self.batch = SearchBatch(*(part.to(device, copy=True) for part in idle))
        if device.type == "cuda":
            self._capture(device)

    def __call__(self, searches: Sequence[Search]) -> Tensor:
        staged = [part.numpy() for part in self.staged]
        self.staged.slots.fill_(self.spare)
        self.staged.adapts.zero_()
        for row, search in enumerate(searches):
            for part, value in zip(staged, search, strict=True):
                part[row] = value
        # The caller reads the output, which waits for these copies before the staging tensors are written again.
        for there, here in zip(self.batch, self.staged, strict=True):
            there.copy_(here, non_blocking=True)
        if self.graph:
            self.graph.replay()
        else:
            self.output = self.step(self.batch)
        return self.output[: len(searches)]

    def _capture(self, device: torch.device) -> None:
        with torch.cuda.device(device):
            stream = torch.cuda.Stream()
            graph = torch.cuda.CUDAGraph()
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                for _ in range(_WARM_UP_RUNS):
                    self.step(self.batch)
            with torch.cuda.graph(graph, stream=stream):
                self.output = self.step(self.batch)
            torch.cuda.current_stream().wait_stream(stream)
        self.graph = graph  # type: ignore[assignment]
