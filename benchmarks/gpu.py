"""Every CUDA test, and then `vitb_256` with PURA, decoding included, as the table for docs/speed.md.

The weights are random, which changes no time. `--device cpu` only shows that the script works.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import torch
from tabulate import tabulate

from pura.config import load_config
from pura.datasets.registry import BENCHMARKS
from pura.datasets.sequence import Sequence
from pura.datasets.synthetic import write_sequence
from pura.devices import select_device
from pura.evaluation.run import Run
from pura.evaluation.run_folder import RunFolder
from pura.evaluation.worker import Job, Task, Worker
from pura.models.checkpoint import save_weights
from pura.models.network import Network
from pura.parameter.pura import parameters
from pura.tracker.own import OwnTracker

FAST = ["test.precision=bfloat16", "test.cuda_graph=true"]
ROWS = {
    "float32, one sequence": ([], 1),
    "bfloat16 and a CUDA graph, one sequence": (FAST, 1),
    "bfloat16, batch 16": (FAST[:1], 16),
    "bfloat16 and a CUDA graph, batch 16": (FAST, 16),
    "bfloat16 and a CUDA graph, batch 32": (FAST, 32),
}


def street(folder: Path, frames: int) -> Sequence:
    """At RGBT234's usual size."""
    write_sequence(folder, frames)
    for path in folder.glob("*/*.jpg"):
        cv2.imwrite(str(path), cv2.resize(cv2.imread(str(path)), (640, 480)))  # type: ignore[arg-type]
    return BENCHMARKS["rgbt234"].open(folder)


def rate(sequence: Sequence, folder: Path, device: str, overrides: list[str], batch: int) -> float:
    run = Run(OwnTracker(parameters("vitb_256", folder / "weights.safetensors", "pura", overrides)), "rgbt234")
    worker = Worker(device, batch)
    for frames in (sequence.shortened(3), sequence):  # the first builds the network and captures its graph
        tasks = [Task([Job(RunFolder(folder / str(at), run), frames)], None) for at in range(batch)]
        began = time.perf_counter()
        for name, problem in worker.work(tasks, batch):
            raise SystemExit(f"{name}: {problem}")
    return batch * len(sequence) / (time.perf_counter() - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--frames", type=int, default=300)
    parser.add_argument("--set", nargs="+", default=[])
    arguments = parser.parse_args()
    device = select_device(arguments.device)
    rows = []
    if device != "cpu":
        tests = [sys.executable, "-m", "pytest", "--numprocesses", "0", "-k", "cuda", "tests/tracker"]
        subprocess.run(tests, cwd=Path(__file__).parents[1], check=True)
    with tempfile.TemporaryDirectory() as name:
        save_weights(Network(load_config("vitb_256", arguments.set).model), Path(name) / "weights.safetensors")
        sequence = street(Path(name) / "street", arguments.frames)
        for title, (overrides, batch) in ROWS.items():
            usable = [override for override in overrides if device != "cpu" or "cuda" not in override]
            rows.append([title, rate(sequence, Path(name), device, [*arguments.set, *usable], batch)])
    hardware = "a CPU" if device == "cpu" else torch.cuda.get_device_name(device)
    print(tabulate(rows, [f"`vitb_256` with PURA on {hardware}", "frames/s"], "github", floatfmt=".0f"))


if __name__ == "__main__":
    main()
