"""Makes the manual's picture of each kind of figure, from generated sequences and made-up results."""

import contextlib
import os
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from pura.cli.main import main as pura_command
from pura.datasets.ground_truth import load_ground_truth
from pura.datasets.synthetic import write_sequence
from pura.scoring.result_files import write_rows

DOCS = Path(__file__).resolve().parents[1] / "docs"
DATA = ["--dataset_name", "custom", "--data_dir", "data"]
TRACKERS = {"Ours": 0.060, "A": 0.066, "B": 0.070, "C": 0.064, "D": 0.074}  # each one's error, in target sizes
ATTRIBUTES = "occlusion", "dark", "small", "blur", "crossover", "fast"
WIDTH = 1100


def write_data() -> None:
    for seed in range(len(ATTRIBUTES)):
        write_sequence(Path("data", f"street{seed}"), 60, seed)
    members = "".join(f"  {name}: [street{seed}]\n" for seed, name in enumerate(ATTRIBUTES))
    Path("data/dataset.yaml").write_text(f"attributes:\n{members}")
    rng = np.random.default_rng(0)
    for name, labels in load_ground_truth("custom", "data").labels.items():
        boxes = labels.boxes[0]
        for tracker, error in TRACKERS.items():
            write_rows(
                Path(tracker, f"{name}.txt"), boxes + rng.normal(0, error, boxes.shape) * np.tile(boxes[:, 2:], 2)
            )


def keep(name: str, *paths: str) -> None:
    """Writes some pictures side by side into the manual."""
    pictures = [Image.open(path).convert("RGB") for path in paths]
    sheet = Image.new("RGB", (sum(one.width for one in pictures), max(one.height for one in pictures)), "white")
    for index, picture in enumerate(pictures):
        sheet.paste(picture, (sum(one.width for one in pictures[:index]), 0))
    sheet.thumbnail((WIDTH, WIDTH), Image.Resampling.LANCZOS)
    sheet.save(DOCS / f"{name}.jpg", quality=85)


def main() -> None:
    write_data()
    speeds = [f"{name}={rate}" for name, rate in zip(TRACKERS, (40, 25, 90, 12, 60), strict=True)]
    pura_command(["analyze", *TRACKERS, *DATA, "--highlight", "Ours", "--fps", *speeds, "--report", "."])
    keep("plots", "success.png", "radar_success.png", "speed.png")
    show = ["show", *DATA, "--output_dir", ".", "--sequence", "street0"]
    pura_command([*show, "street1", "Ours", "A", "--highlight", "Ours", "--zoom", "2"])
    keep("strips", "sequences.png")
    pura_command([*show, "--severities", "--search_region", "--seed", "3"])
    keep("severities", "street0_severities.png")
    pura_command([*show, "--maps", "--config", "vitt", "--tta", "pura", "--frames", "2", "8", "14", "20", "26", "32"])
    keep("maps", "street0_maps.png")
    sweep = ["--methods", "none", "pura:momentum=[0.01,0.05,0.1,0.2]", "--severities", "0", "--max_frames", "12"]
    pura_command(["compare", *DATA, "--config", "vitt", *sweep, "--results_dir", "."])
    keep("sweep", "report/sweep_pura_momentum.png", "report/adaptation.png")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        stack.callback(os.chdir, Path.cwd())
        os.chdir(folder)
        main()
