"""PURA on the 12 layers of the paper's box head: its time above plain BatchNorm, and its host reads."""

import copy
import functools
from typing import Any

import torch
from plain import with_plain_pura
from timing import seconds_each
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode

import pura
from pura.tta.slots import SlotStates

WIDTHS = [256, 128, 64, 32] * 3
BATCH = 16
FRAMES = 3  # one recovery
WAITING = ("_local_scalar_dense", "item", "is_nonzero", "nonzero", "_linalg_svd", "linalg_svd", "_linalg_eigh")


class Operations(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.names: list[str] = []

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.names.append(function.__name__.partition(".")[0])
        return function(*args, **kwargs or {})


def run(layers: Any, frames: list[list[Tensor]]) -> None:
    for frame in frames:
        for layer, x in zip(layers, frame, strict=True):
            layer(x)


def batched_overhead(frozen: nn.ModuleList) -> float:
    def step() -> None:
        for frame in frames:
            with states.using(slots, adapts):
                run(adapted, [frame])

    adapted = copy.deepcopy(frozen)
    slots = torch.arange(BATCH)
    adapts = torch.ones(BATCH, dtype=torch.bool)
    states = SlotStates(pura.adapt(adapted), BATCH)
    frames = [[torch.randn(BATCH, width, 16, 16) for width in WIDTHS] for _ in range(FRAMES)]
    seconds = seconds_each({"BatchNorm": functools.partial(run, frozen, frames), "ours": step}, 100, 10)
    return seconds["ours"] - seconds["BatchNorm"]


@torch.inference_mode()
def main() -> None:
    frozen = nn.ModuleList(nn.BatchNorm2d(width) for width in WIDTHS).eval()
    rivals = {"BatchNorm": frozen, "baseline": with_plain_pura(copy.deepcopy(frozen)), "ours": copy.deepcopy(frozen)}
    pura.adapt(rivals["ours"])
    frames = [[torch.randn(1, width, 16, 16) for width in WIDTHS] for _ in range(FRAMES)]
    seconds = seconds_each({name: functools.partial(run, layers, frames) for name, layers in rivals.items()}, 300, 20)
    for name, layers in rivals.items():
        with Operations() as counted:
            run(layers, frames)
        reads = sum(operation in WAITING for operation in counted.names) / FRAMES
        print(f"{name}: {1000 * seconds[name] / FRAMES:.2f} ms and {reads:.0f} host reads a frame")
    ratio = (seconds["ours"] - seconds["BatchNorm"]) / (seconds["baseline"] - seconds["BatchNorm"])
    print(f"time above BatchNorm, ours over the baseline's: {ratio:.2f}")
    each = batched_overhead(frozen) / BATCH / (seconds["baseline"] - seconds["BatchNorm"])
    print(f"the same for each sequence at batch {BATCH}: {each:.3f}")


if __name__ == "__main__":
    main()
