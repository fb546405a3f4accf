"""How often a target is found again after the view cuts away to another clip, and returns displaced."""

import argparse
from itertools import islice

import cv2
import numpy as np

import pura
from pura.cli.common import add_overrides
from pura.datasets.layouts import has_target
from pura.datasets.locate import open_data
from pura.datasets.sequence import Sequence
from pura.evaluation.test_sets import open_benchmark
from pura.scoring.metrics import overlap
from pura.tracker.crops import center_of
from pura.tracker.tracker import Tracker

CLIPS, BEFORE, AWAY, WITHIN = 20, 10, 30, 20


def frames_until_found(tracker: Tracker, clip: Sequence, other: Sequence) -> int | None:
    frames = list(islice(clip.frames(), BEFORE + WITHIN))
    boxes = clip.labels.boxes[0]
    size = frames[0].shape[1::-1]
    tracker.initialize(frames[0], {"init_bbox": boxes[0]})
    for frame in (*frames[1:BEFORE], *(cv2.resize(image, size) for image in islice(other.frames(), AWAY))):
        tracker.track(frame)
    # To the middle of the quarter that lies opposite.
    center = center_of(boxes[BEFORE])
    move = (np.where(center < np.divide(size, 2), 0.75, 0.25) * size - center).round()
    for count, (frame, box) in enumerate(zip(frames[BEFORE:], boxes[BEFORE:], strict=False), 1):
        moved = cv2.warpAffine(frame, np.column_stack([np.eye(2), move]), size, borderMode=cv2.BORDER_REPLICATE)
        if overlap(np.array(tracker.track(moved)["target_bbox"]), box + [*move, 0, 0]) > 0.5:
            return count
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", required=True, help="a custom data set; its clips are taken at even steps")
    add_overrides(parser)
    arguments = parser.parse_args()
    tracker = pura.load_tracker("small", overrides=arguments.set)
    every = sorted(open_benchmark(open_data(arguments.data_dir), "custom")[0], key=lambda clip: clip.name)
    long_enough = [clip for clip in every if len(clip) >= AWAY]
    usable = [clip for clip in long_enough if has_target(clip.labels.boxes[0, : BEFORE + WITHIN]).all()]
    counts = {}
    for clip in (usable[index] for index in np.linspace(0, len(usable) - 1, CLIPS).round().astype(int)):
        # Another clip with the same streams, so that the stream does not go black.
        alike = [sequence for sequence in usable if sequence.streams.keys() == clip.streams.keys()]
        place = [sequence.name for sequence in alike].index(clip.name)
        counts[clip.name] = frames_until_found(tracker, clip, alike[place - len(alike) // 2])
    print(counts)
    print(f"found within {WITHIN} frames in {sum(count is not None for count in counts.values())} of {len(counts)}")


if __name__ == "__main__":
    main()
