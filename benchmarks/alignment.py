"""`--align auto` on aligned pairs whose thermal image is warped at random: its error, and whether it knows a miss."""

import argparse
import itertools
from pathlib import Path

import cv2
import numpy as np

from pura.footage.pairing import Footage
from pura.footage.registration import Images, corner_error, find_mapping
from pura.media.tree import visible_entries

WIDTH, MISS = 640, 12  # pixels


def first_images(folder: Path, name: str) -> Images:
    """A pair of stills, or 24 pairs from the beginning of two videos."""
    footage = Footage(str(folder / "visible" / name), str(folder / "infrared" / name))
    pairs = itertools.islice(footage.pairs(12), 24)
    return [(pair.visible, pair.thermal) for pair in pairs if pair.visible is not None and pair.thermal is not None]


def warped(images: Images, rng: np.random.Generator) -> tuple[Images, np.ndarray]:
    """The pairs at 640 px with thermal moved, and the mapping that undoes it."""
    size = WIDTH, round(WIDTH * len(images[0][0]) / images[0][0].shape[1])
    warp = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), rng.uniform(-3, 3), rng.uniform(0.6, 1.4))
    warp[:, 2] += rng.uniform(-0.15, 0.15, 2) * size
    moved = []
    for visible, thermal in images:
        moved.append((cv2.resize(visible, size), cv2.warpAffine(cv2.resize(thermal, size), warp, size)))
    return moved, np.linalg.inv(np.vstack([warp, [0, 0, 1]]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", help="each with visible/ and infrared/, of images or videos")
    parser.add_argument("--count", type=int, default=40, help="of warps for each folder")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng = np.random.default_rng(arguments.seed)
    for folder in arguments.folders:
        names = sorted(entry.name for entry in visible_entries(folder / "visible"))
        errors = []
        for name in rng.choice(names, arguments.count, replace=len(names) < arguments.count):
            images, truth = warped(first_images(folder, name), rng)
            found = find_mapping(images)
            errors.append(np.inf if found is None else corner_error(found, truth, images[0][0]))
        fitted = [error for error in errors if np.isfinite(error)]
        refused = len(errors) - len(fitted)
        wrong = sum(error > MISS for error in fitted)
        print(f"{folder}: median {np.median(errors):.1f} px; {refused} refused and {wrong} wrong of {len(errors)}")
        print(f"the worst fit is {max(fitted, default=np.nan):.0f} px off")


if __name__ == "__main__":
    main()
