"""What `auto` adds to a frame's time, on `small` or on a user's tracker, for the first frames of a sequence.

The manual's figures: CLEAN_CLIP DARK_CLIP --tracker my_trackers:nanotrack
"""

import argparse
import functools
import time

import numpy as np
from timing import seconds_each

from pura.datasets.locate import open_data
from pura.engine.scheduler import run_alone
from pura.evaluation.test_sets import open_benchmark
from pura.naming import parse_tracker
from pura.tracker.target import AnyTarget
from pura.tta.preprocessing.auto import Auto
from pura.tta.syntax import parse_method

FRAMES = 40


def track(target: AnyTarget, frames: list[np.ndarray], box: np.ndarray) -> None:
    run_alone(target.start(frames[0], box))
    for frame in frames[1:]:
        run_alone(target.step(frame))


def auto_alone(frames: list[np.ndarray], box: np.ndarray) -> float:
    auto = Auto()
    auto.first_frame(frames[0], box)
    began = time.perf_counter()
    for frame in frames:
        auto.next_frame(frame)
        auto.follow(box)
    return (time.perf_counter() - began) / len(frames)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sequences", nargs="+", help="folders in the custom layout")
    parser.add_argument("--tracker", help="package.module:Class (default: ours)")
    parser.add_argument("--config")
    arguments = parser.parse_args()
    spec = parse_tracker(arguments.tracker or "pura", arguments.config)
    for folder in arguments.sequences:
        sequence = open_benchmark(open_data(folder), "custom")[0][0].shortened(FRAMES)
        frames = list(sequence.frames())
        box = sequence.labels.boxes[0, 0]
        plain, adapted = (spec.with_method(parse_method(method)).build("cpu", 0) for method in ("none", "auto"))
        with plain.taken() as without, adapted.taken() as with_auto:
            runs = {
                name: functools.partial(track, tracker, frames, box)
                for name, tracker in (("none", without), ("auto", with_auto))
            }
            seconds = seconds_each(runs, rounds=9)
        alone = auto_alone([frame[..., :3].copy() for frame in frames], box)
        print(f"{sequence.name}: {1000 * seconds['none'] / len(frames):.2f} ms a frame", end="; ")
        print(f"auto adds {seconds['auto'] / seconds['none'] - 1:.1%}, and by itself takes {1000 * alone:.2f} ms")


if __name__ == "__main__":
    main()
