"""Memory over long runs: `pura test` at batch 16 on sequences ten times as long, and 100,000 frames through PURA."""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from torch import nn
from tqdm import trange

import pura
from pura.datasets.synthetic import write_sequence

BATCH = 16


def write_long_sequence(folder: Path, short: Path, frames: int) -> None:
    """Links that play a short sequence forwards and backwards."""
    rows = (short / "visible.txt").read_text().splitlines(keepends=True)
    last = len(rows) - 1
    order = [last - abs(index % (2 * last) - last) for index in range(frames)]
    for modality in ("visible", "infrared"):
        (folder / modality).mkdir(parents=True)
        images = sorted((short / modality).iterdir())
        for index, shown in enumerate(order):
            (folder / modality / f"{index}.jpg").symlink_to(images[shown])
        (folder / f"{modality}.txt").write_text("".join(rows[shown] for shown in order))


def peak_of_tracking(root: Path, frames: int) -> int:
    for index in range(BATCH):
        write_long_sequence(root / str(frames) / f"s{index}", root / "short", frames)
    folders = ["--data_dir", str(root / str(frames)), "--results_dir", str(root / f"results{frames}")]
    command = [sys.executable, "-m", "pura", "test", "--dataset_name", "rgbt234", "--batch", str(BATCH), *folders]
    process = subprocess.Popen(command)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("tracking failed")
    return usage.ru_maxrss


@torch.no_grad()
def adapt_for_long() -> None:
    layers = nn.Sequential(nn.BatchNorm2d(32), nn.ReLU(), nn.BatchNorm2d(32)).eval()
    adapter = pura.adapt(layers)
    peaks = []
    for frame in trange(100_000):
        layers(torch.randn(1, 32, 8, 8) * (1 + frame % 97) + frame % 13)
        if frame in (999, 99_999):
            peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    finite = all(value.isfinite().all() for value in adapter.state.values())
    print(f"peak memory after 100,000 frames over that after 1,000: {peaks[1] / peaks[0]:.3f}; finite: {finite}")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_sequence(Path(folder) / "short")
        short, long = (peak_of_tracking(Path(folder), frames) for frames in (30, 300))
    print(f"peak memory on 16 sequences of 300 frames over that on 16 of 30: {long / short:.3f}")
    adapt_for_long()


if __name__ == "__main__":
    main()
