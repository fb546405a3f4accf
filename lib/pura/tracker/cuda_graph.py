"""Replaying a frame's step as one CUDA graph."""

from collections.abc import Callable

import torch
from torch import Tensor

from pura.tta.adapter import Adapter

_WARM_UP_RUNS = 3


class CapturedStep:
    """Valid until the adapter is reset or the templates are allocated anew; changes in place are seen."""

    def __init__(self, step: Callable[[Tensor], Tensor], example: Tensor, adapter: Adapter) -> None:
        self.search, self.graph = example.clone(), torch.cuda.CUDAGraph()
        before = adapter.state_dict()
        with torch.cuda.device(example.device):
            stream = torch.cuda.Stream()
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                for _ in range(_WARM_UP_RUNS):
                    step(self.search)
            torch.cuda.current_stream().wait_stream(stream)
            with torch.cuda.graph(self.graph):
                self.output = step(self.search)
        adapter.load_state_dict(before)

    def __call__(self, search: Tensor) -> Tensor:
        self.search.copy_(search)
        self.graph.replay()
        return self.output
