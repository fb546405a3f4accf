"""A TRIBE batch, in plain forward passes of the same network.

The manual's figure: --checkpoint resnet20.safetensors --data test.npz
"""

import argparse
import copy
import functools
from pathlib import Path

import numpy as np
import torch
from timing import seconds_each

import pura
from pura.classification.images import open_images
from pura.classification.networks import load_classifier


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkpoint", type=Path, required=True, help="of a ResNet-20")
    parser.add_argument("--data", type=Path, required=True)
    arguments = parser.parse_args()
    read = open_images(arguments.data, ["shot_noise"], 32).domains["shot_noise"]
    batch = torch.from_numpy(np.stack([read(index) for index in range(64)])).permute(0, 3, 1, 2) / 255
    plain = load_classifier("resnet20", arguments.checkpoint)
    adapted = copy.deepcopy(plain)
    pura.adapt(adapted, "tribe")
    seconds = seconds_each(
        {"plain": functools.partial(plain, batch), "tribe": functools.partial(adapted, batch)}, 25, 3
    )
    print({name: f"{1000 * taken:.0f} ms" for name, taken in seconds.items()})
    print(f"a TRIBE batch costs {seconds['tribe'] / seconds['plain']:.1f} forward passes")


if __name__ == "__main__":
    main()
