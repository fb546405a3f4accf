"""The training loader of `vitb_256`, against decoding the same images and nothing else.

The manual's figure: --data_dir RGBT234
"""

import argparse

import cv2
import numpy as np
import torch
from timing import seconds_each

from pura.config import load_config
from pura.datasets.locate import open_data
from pura.media.images import read_image
from pura.media.tree import Entry
from pura_train.data.sampler import Sampler
from pura_train.data.sources import gather
from pura_train.distributed import World
from pura_train.loader import load_batches

BATCHES = [range(start, start + 32) for start in range(0, 128, 32)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", required=True, help="RGB-T sequences; nothing is trained on them")
    config = load_config("vitb_256")
    world = World(0, 1, torch.device("cpu"))
    sampler = Sampler(gather(open_data(parser.parse_args().data_dir), config.data)[0], config, 0, (0,))
    cv2.setNumThreads(0)  # as in a loader's worker
    torch.set_num_threads(1)
    paths: list[str] = []

    def noting(path: Entry) -> np.ndarray:
        paths.append(str(path))
        return read_image(path)

    def load() -> None:
        for _ in load_batches(sampler, BATCHES, 0, world):
            pass

    def decode() -> None:
        for path in paths:
            cv2.imread(path)

    sampler.load = noting
    load()
    sampler.load = read_image
    seconds = seconds_each({"loader": load, "decoding": decode}, rounds=5)
    print({name: f"{1000 * taken / BATCHES[-1].stop:.1f} ms a sample" for name, taken in seconds.items()})
    print(f"the loader takes {seconds['loader'] / seconds['decoding']:.2f} x the time of decoding")


if __name__ == "__main__":
    main()
