"""Camera events, made from labelled clips and saved as H.264: the overlap after each, against the clip without it.

With --quiet, it lists the events that fire on the clips as they are.
"""

import argparse
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from tabulate import tabulate

import pura
from pura.datasets.layouts import has_target
from pura.datasets.locate import open_data
from pura.datasets.sequence import Sequence
from pura.evaluation.test_sets import open_benchmark
from pura.footage.cameras import Cameras
from pura.footage.pairing import Footage
from pura.footage.prompts import Prompt
from pura.media.images import write_image
from pura.media.video import video_writer
from pura.parameter.pura import parameters
from pura.scoring.metrics import overlap
from pura.tracker.own import OwnTracker
from pura.tracker.targets import Targets

FRAMES, AT, THAW, ZOOM = 70, 15, 45, 4
Images = list[np.ndarray]


def tracked(
    targets: Targets, visible: Images | None, thermal: Images | None, box: np.ndarray, mask: np.ndarray | None = None
) -> np.ndarray:
    with tempfile.TemporaryDirectory() as name:
        paths = []
        masked = Path(name) / "mask.png"
        boxes = []
        for stream, images in (("visible", visible), ("thermal", thermal)):
            paths.append(images and f"{name}/{stream}.mp4")
            if images:
                with video_writer(Path(name) / f"{stream}.mp4") as write:
                    list(map(write, images))
        if mask is not None:
            write_image(masked, mask)
        masks = (None, None) if mask is None else (masked, masked)
        cameras = Cameras(Footage(paths[0] or None, paths[1] or None), polarity="white_hot", masks=masks)
        cameras.track(
            cameras.footage.pairs(), targets, [Prompt(1, box.tolist())], lambda *given: boxes.append(given[2][1].box)
        )
    return np.array(boxes)


def changed(images: Images, change: Callable[[np.ndarray], np.ndarray], start: int = AT, stop: int = FRAMES) -> Images:
    return [change(image) if start <= index < stop else image for index, image in enumerate(images)]


def overlaps(targets: Targets, sequence: Sequence) -> dict[str, tuple[float, float]]:
    """For each event, with it and without."""

    def score(boxes: np.ndarray, rows: np.ndarray, truth: np.ndarray = sequence.labels.boxes[0]) -> float:
        rows = rows & has_target(labels)
        return 100 * float(overlap(boxes, truth)[rows].mean()) if rows.any() else np.nan

    frames = list(sequence.frames())
    labels = sequence.labels.boxes[0]
    index = np.arange(len(sequence))
    visible, thermal = ([frame[..., at : at + 3].copy() for frame in frames] for at in (0, 3))
    if len(sequence.streams) == 2:
        frozen = changed(thermal, lambda _: thermal[AT - 1])
        during = index >= AT
        both, alone = (score(tracked(targets, visible, stream, labels[0]), during) for stream in (frozen, None))
        return {"thermal frozen, against visible alone": (both, alone)}
    grey = [
        cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
        for image in (visible if sequence.visible else thermal)
    ]
    plain = tracked(targets, None, grey, labels[0])
    size = np.array(grey[0].shape[1::-1])
    found = {}
    cross = np.zeros_like(grey[0])
    cv2.drawMarker(
        cross, (labels[AT, :2] + labels[AT, 2:] / 2).astype(int).tolist(), (255,) * 3, cv2.MARKER_CROSS, 60, 2
    )
    for name, images, start in (
        ("frozen for 30 frames", changed(grey, lambda _: grey[AT - 1], AT, THAW), THAW),
        ("polarity", changed(grey, lambda image: 255 - image), AT),
        ("palette", changed(grey, lambda image: cv2.applyColorMap(image, cv2.COLORMAP_INFERNO)[..., ::-1]), AT),
        ("crosshair, masked", changed(grey, lambda image: np.maximum(image, cross), 0), AT),
    ):
        boxes = tracked(targets, None, images, labels[0], cross if "masked" in name else None)
        found[name] = score(boxes, index >= start), score(plain, index >= start)
    corner = (labels[AT, :2] + labels[AT, 2:] / 2 - size / ZOOM / 2).clip(0, size - size / ZOOM)
    matrix = np.column_stack([ZOOM * np.eye(2), -ZOOM * corner])
    close = ZOOM * (labels - [*corner, 0, 0])
    inside = ((close[:, :2] >= 0) & (close[:, :2] + close[:, 2:] <= size)).all(1)
    for name, start, stop in (("zoom in", AT, FRAMES), ("zoom out", 0, AT)):
        is_close = (start <= index) & (index < stop)
        if inside[is_close][:AT].all():  # an operator keeps the target in view
            images = changed(grey, lambda image: cv2.warpAffine(image, matrix, size.tolist()), start, stop)
            truth = np.where(is_close[:, None], close, labels)
            rows = (index >= AT) & np.logical_and.accumulate(inside | ~is_close)
            found[name] = score(tracked(targets, None, images, truth[0]), rows, truth), score(plain, rows)
    return found


def list_events(sequence: Sequence) -> None:
    watch = pura.CameraWatch("white_hot")
    for number, frame in enumerate(sequence.frames(), 1):
        images = (
            frame[..., at : at + 3] if stream else None for at, stream in ((0, sequence.visible), (3, sequence.thermal))
        )
        for stream, event in watch(next(images), next(images)).events:
            print(sequence.name, number, stream, event)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", help="of sequences in the custom layout")
    parser.add_argument("--quiet", action="store_true")
    arguments = parser.parse_args()
    targets = OwnTracker(parameters("small")).build("cpu", 0)
    rows = defaultdict(list)
    for sequence in (found for folder in arguments.folders for found in open_benchmark(open_data(folder), "custom")[0]):
        if arguments.quiet:
            list_events(sequence)
            continue
        found = overlaps(targets, sequence.shortened(FRAMES))
        print(sequence.name, {name: np.round(pair).tolist() for name, pair in found.items()})
        for name, pair in found.items():
            rows[name].append(pair)
    table = [
        [name, len(pairs), *np.nanmean(pairs, 0), np.nanmin(np.subtract(*np.transpose(pairs)))]
        for name, pairs in rows.items()
    ]
    if table:
        print(tabulate(table, ["event", "clips", "with it", "without", "worst clip"], floatfmt=".1f"))


if __name__ == "__main__":
    main()
