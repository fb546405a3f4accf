"""One training process among the others that torchrun started, or on its own."""

import contextlib
import datetime
import os
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, distributed

from pura.errors import PuraError

_PATIENCE = datetime.timedelta(days=7)  # the others wait while the first process tracks its validation sequences


@dataclass(frozen=True)
class World:
    """This process's place among those that train together."""

    rank: int
    size: int
    device: torch.device

    @property
    def is_writer(self) -> bool:
        return self.rank == 0

    def mean(self, values: Tensor) -> Tensor:
        if self.size > 1:
            distributed.all_reduce(values)
        return values / self.size

    def wait(self) -> None:
        if self.size > 1:
            distributed.barrier()


@contextlib.contextmanager
def join_world() -> Iterator[World]:
    """Joins the other processes under torchrun, for the length of a `with` block."""
    size = int(os.environ.get("WORLD_SIZE", 1))
    local_rank = int(os.environ.get("LOCAL_RANK", 0))
    device = torch.device("cuda", local_rank) if torch.cuda.is_available() else torch.device("cpu")
    if device.type == "cuda":
        if local_rank >= torch.cuda.device_count():
            raise PuraError(f"more processes than the {torch.cuda.device_count()} GPUs here; lower --nproc_per_node")
        torch.cuda.set_device(device)
    if size == 1:
        yield World(0, 1, device)
        return
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=_PATIENCE)
    yield World(distributed.get_rank(), size, device)
    # Not after an error: this waits for the other processes, which wait for the one that failed.
    distributed.destroy_process_group()
