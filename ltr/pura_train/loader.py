"""Cutting a stage's numbered samples into steps, ranks and micro-batches."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cv2
from torch.utils.data import DataLoader, Dataset, default_collate

from pura.config import Stage
from pura.errors import PuraError
from pura_train.data.sampler import Sample, Sampler
from pura_train.distributed import World


@dataclass(frozen=True)
class Batching:
    """A step always holds `batch_size` samples; fewer processes make up for it by accumulating gradients."""

    stage: Stage
    world: World

    def __post_init__(self) -> None:
        if self.stage.batch_size % self.world.size:
            problem = f"a batch of {self.stage.batch_size} does not divide among {self.world.size} processes"
            raise PuraError(f"{problem}; change batch_size or --nproc_per_node")

    @property
    def per_rank(self) -> int:
        return self.stage.batch_size // self.world.size

    @property
    def passes(self) -> int:
        return math.ceil(self.per_rank / self.stage.micro_batch)

    def indices(self, steps: Iterable[int]) -> Iterator[range]:
        for step in steps:
            start = step * self.stage.batch_size + self.world.rank * self.per_rank
            for part in range(self.passes):
                yield range(start + part, start + self.per_rank, self.passes)


class _Batches(Dataset[Sample | PuraError]):
    def __init__(self, sampler: Sampler) -> None:
        self.sampler = sampler

    def __getitem__(self, indices: range) -> Sample | PuraError:
        try:
            return default_collate([self.sampler[index] for index in indices])
        except PuraError as error:
            # Raised in a worker, it would come back wrapped in a traceback.
            return error


def load_batches(sampler: Sampler, indices: Iterable[range], workers: int, world: World) -> Iterator[Sample]:
    """A batch on the device for each range of sample numbers."""
    loader = DataLoader(
        _Batches(sampler),
        batch_size=None,
        sampler=indices,
        num_workers=workers,
        pin_memory=world.device.type == "cuda",
        worker_init_fn=_single_threaded,
    )
    for batch in loader:
        if isinstance(batch, PuraError):
            raise batch
        yield Sample(*(part.to(world.device, non_blocking=True) for part in batch))


def _single_threaded(worker: int) -> None:
    cv2.setNumThreads(0)
