"""The GLI-TTA streams: a test set whose classes are unequal overall, and come in long runs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pura.errors import PuraError

_MAX_SLOTS = 100


@dataclass(frozen=True)
class StreamBatch:
    """The images of one step of a stream."""

    domains: np.ndarray
    indices: np.ndarray  # into the labels that the stream was made from


class Stream:
    """The order in which labelled data is met, once in each domain. `varying` is GLI-TTA-V, else it is GLI-TTA-F.

    With `capped`, unequal classes are treated as in the published ImageNet-C stream: the first one sets the scale, and
    smaller ones give what they have.
    """

    def __init__(
        self,
        labels: np.ndarray,
        domains: int = 1,
        imbalance: float = 100,
        varying: bool = False,
        batch_size: int = 64,
        seed: int = 425,
        concentration: float = 0.1,
        capped: bool = False,
    ) -> None:
        if not 1 <= imbalance < np.inf:
            raise PuraError(
                f"an imbalance of {imbalance:g} does not exist; give the largest class over the smallest, from 1"
            )
        labels = np.asarray(labels)
        members = [np.flatnonzero(labels == label) for label in np.unique(labels)]
        if len(members) < 2:
            raise PuraError("the data has one class; a stream needs at least 2")
        rng = np.random.default_rng(seed)
        sizes = np.array([len(indices) for indices in members])
        orders = []
        for _ in range(domains):
            assumed = np.full_like(sizes, sizes[0]) if capped else sizes
            ranks = rng.permutation(len(sizes)) if varying else np.argsort(-assumed, kind="stable").argsort()
            orders.append(_in_runs(members, class_counts(assumed, ranks, imbalance), concentration, rng))
        total = sum(map(len, orders))
        kept = total - (batch_size > 1 and total % batch_size == 1)  # one image alone has no batch statistics
        self.batch_size = batch_size
        self.indices = np.concatenate(orders)[:kept]
        self.domains = np.repeat(np.arange(domains), [len(order) for order in orders])[:kept]
        self.labels = labels[self.indices]

    def __len__(self) -> int:
        return math.ceil(len(self.indices) / self.batch_size)

    def __iter__(self) -> Iterator[StreamBatch]:
        for start in range(0, len(self.indices), self.batch_size):
            yield StreamBatch(
                self.domains[start : start + self.batch_size], self.indices[start : start + self.batch_size]
            )


def class_counts(sizes: np.ndarray, ranks: np.ndarray, imbalance: float) -> np.ndarray:
    """Falling geometrically with each class's rank, and as large as the classes' sizes allow."""
    fractions = float(imbalance) ** (-ranks / (len(ranks) - 1))
    # Without the nudge, a count that is whole on paper can be rounded down by one.
    return np.floor((sizes / fractions).min() * fractions + 1e-9).astype(int)


def _in_runs(
    members: list[np.ndarray], counts: np.ndarray, concentration: float, rng: np.random.Generator
) -> np.ndarray:
    slots = min(len(members), _MAX_SLOTS)
    pieces = []
    for indices, count in zip(members, counts, strict=True):
        chosen = rng.permutation(indices)[:count]
        cuts = len(chosen) * rng.dirichlet(np.full(slots, concentration)).cumsum()[:-1]
        pieces.append(np.split(chosen, cuts.astype(int)))
    runs = []
    for slot in range(slots):
        runs += [pieces[label][slot] for label in rng.permutation(len(members))]
    return np.concatenate(runs)
