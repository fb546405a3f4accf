"""Sequences with heavy occlusion and look-alikes, in RGBT234's layout, from the stills that training holds back."""

import argparse
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from tqdm import trange

from pura.config import load_config
from pura.data.images import read_image, write_image
from pura.data.locate import open_data
from pura.files import write_text
from pura.scoring.result_files import write_rows
from pura.tracker.crops import Region
from pura_train.data.crop import Crop
from pura_train.data.scene import deform, silhouette
from pura_train.data.sources import StillItem, gather

SIZE, FRAMES, SIDE = np.array([320, 240]), 70, 96
KINDS = ("occlusion", "distractor")


@dataclass
class Walker:
    """A cut-out target that sways as it goes from one place and scale to another."""

    crop: Crop
    mask: np.ndarray
    path: np.ndarray  # x, y and scale at the start and at the end

    def draw(self, images: list[np.ndarray], frame: int, camera: np.ndarray) -> np.ndarray:
        posed = Crop([*self.crop.images, self.mask], self.crop.box)
        deform(posed, np.random.default_rng(frame // 12), 1.3 * abs(np.sin(np.pi * frame / 12)))
        *center, scale = self.path[0] + (self.path[1] - self.path[0]) * frame / FRAMES
        origin = center - camera - scale * posed.center
        matrix = np.column_stack([scale * np.eye(2), origin])
        *parts, mask = (cv2.warpAffine(image, matrix, SIZE.tolist()) for image in posed.images)
        images[:] = [cv2.blendLinear(part, image, mask, 1 - mask) for part, image in zip(parts, images, strict=True)]
        return scale * posed.box + [*origin, 0, 0]


def walker(stills: list[StillItem], path: np.ndarray, rng: Generator) -> Walker:
    people = [(still, box) for still in stills if still.boxes is not None for box in still.boxes if _is_upright(box)]
    still, fractions = people[rng.integers(len(people))]
    images = [read_image(file) for file in still.paths]
    box = fractions * np.tile(images[0].shape[1::-1], 2)
    region = Region.around(box, 2.4)
    crop = Crop([region.cut(image, SIDE) for image in images], region.relative(box) * SIDE)
    return Walker(crop, silhouette(crop, rng), path)


def write_case(folder: Path, kind: str, stills: list[StillItem], rng: Generator) -> None:
    street, wall = (
        [cv2.resize(read_image(file), (400, 300), interpolation=cv2.INTER_AREA) for file in stills[index].paths]
        for index in rng.choice(len(stills), 2, replace=False)
    )
    path = np.column_stack([rng.permutation([130, 270]), rng.uniform(135, 175, 2), rng.uniform(0.65, 1, 2)])
    target = walker(stills, path, rng)
    neighbours = [path[::-1] + [0, rng.uniform(-8, 8), 0], path + [[-35, 5, 0], [35, -5, 0]]]
    others = [walker(stills, way, rng) for way in neighbours] if kind == "distractor" else []
    half = round(target.crop.box[2] * path[:, 2].mean() * rng.uniform(0.5, 0.9)) if kind == "occlusion" else 0
    boxes, shake = [], rng.uniform(0, 20, 2)
    for frame in range(FRAMES):
        camera = (np.array([40, 30]) + shake * np.sin(frame / np.array([11, 17]))).round().astype(int)
        window = slice(camera[1], camera[1] + SIZE[1]), slice(camera[0], camera[0] + SIZE[0])
        images = [image[window].copy() for image in street]
        for behind in others[1:]:
            behind.draw(images, frame, camera)
        boxes.append(target.draw(images, frame, camera))
        for in_front in others[:1]:
            in_front.draw(images, frame, camera)
        columns = slice(200 - half - camera[0], 200 + half - camera[0])
        for name, image, cover in zip(("visible", "infrared"), images, wall, strict=True):
            image[:, columns] = cover[window][:, columns]
            noisy = image + rng.normal(0, 1.5, (*image.shape[:2], 1))
            write_image(folder / name / f"{frame:03d}.jpg", noisy.clip(0, 255).astype(np.uint8))
    for name in ("visible.txt", "infrared.txt"):
        write_rows(folder / name, np.array(boxes), separator=",")
    write_text(folder / "SYNTHETIC.md", "Put together from still images.\n")


def _is_upright(box: np.ndarray) -> bool:
    return box[3] > 0.09 and 2 < box[3] / box[2] < 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", required=True, help="the training data of `small`")
    parser.add_argument("--output_dir", type=Path, default=Path("output/hard_cases"))
    parser.add_argument("--count", type=int, default=8, help="of each kind")
    arguments = parser.parse_args()
    held_back = gather(open_data(arguments.data_dir), load_config("small").data)[1]
    stills = [item for item in held_back[0].items if isinstance(item, StillItem)]
    for number in trange(arguments.count):
        for index, kind in enumerate(KINDS):
            folder = arguments.output_dir / kind / f"{kind}{number}"
            write_case(folder, kind, stills, np.random.default_rng([index, number]))


if __name__ == "__main__":
    main()
