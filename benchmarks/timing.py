"""Timing rivals in turns, so that a change in the machine's speed falls on all alike."""

import statistics
import time
from collections.abc import Callable, Mapping

import torch


def seconds_each(rivals: Mapping[str, Callable[[], object]], rounds: int, warm_up: int = 1) -> dict[str, float]:
    """The median time of one call of each."""
    times: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(warm_up + rounds):
        for name, call in rivals.items():
            began = time.perf_counter()
            call()
            if torch.cuda.is_available():
                torch.cuda.synchronize()
            times[name].append(time.perf_counter() - began)
    return {name: statistics.median(taken[warm_up:]) for name, taken in times.items()}
