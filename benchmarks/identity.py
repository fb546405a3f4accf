"""Whether a tracker keeps its target's identity: twins, exits, cuts, crossings and turns, made from labelled clips.

A claim is a frame in which the target is not reported lost. Each case runs with and without `test.identity`.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import cv2
import numpy as np
from tabulate import tabulate

from pura.cli.common import add_overrides
from pura.datasets.layouts import has_target
from pura.datasets.locate import open_data
from pura.datasets.sequence import Sequence
from pura.engine.scheduler import run_alone
from pura.evaluation.test_sets import open_benchmark
from pura.naming import parse_tracker
from pura.progress import progress
from pura.tracker.crops import box_at, center_of, extent_of, overlap_of
from pura.tracker.loop import PromptedFrame, follow
from pura.tracker.scene import Scene
from pura.tracker.target import Result
from pura.tracker.targets import Targets

BEFORE, AFTER = 12, 12  # frames with the target, and then without it
CROSSING_FRAMES = 30
TURNING_FRAMES, DEGREES_A_FRAME = 31, 6
TWIN_DISTANCE = 3  # target sizes
LARGEST_TARGET = 0.2  # of the frame's width; a twin needs room


@dataclass(frozen=True)
class Clip:
    """The first frames of a sequence, with its labels."""

    frames: list[np.ndarray]
    boxes: np.ndarray

    @classmethod
    def of(cls, sequence: Sequence) -> "Clip":
        return cls(list(islice(sequence.frames(), TURNING_FRAMES)), sequence.labels.boxes[0, :TURNING_FRAMES])

    @property
    def size(self) -> tuple[int, int]:
        height, width = self.frames[0].shape[:2]
        return width, height

    @property
    def inwards(self) -> np.ndarray:
        """A step of one pixel along x, towards the side of the frame that has more room."""
        return np.array([1 if center_of(self.boxes[0])[0] < self.size[0] / 2 else -1, 0])


def pasted(frame: np.ndarray, source: np.ndarray, box: np.ndarray, center: np.ndarray) -> np.ndarray:
    """`frame` with what `source` shows in `box` at another centre, with soft edges."""
    size = frame.shape[1::-1]
    move = np.column_stack([np.eye(2), (center - center_of(box)).round()])
    x, y, w, h = box.round().astype(int)
    mask = cv2.rectangle(np.zeros(frame.shape[:2], np.float32), (x - 1, y - 1), (x + w + 1, y + h + 1), 1.0, -1)
    weight = cv2.GaussianBlur(cv2.warpAffine(mask, move, size), (5, 5), 0)
    moved = cv2.warpAffine(source, move, size, borderMode=cv2.BORDER_REPLICATE)
    return np.dstack(
        [cv2.blendLinear(moved[..., at : at + 3], frame[..., at : at + 3], weight, 1 - weight) for at in (0, 3)]
    )


def painted_out(frame: np.ndarray, box: np.ndarray) -> np.ndarray:
    """A frame whose box is filled in from its surroundings."""
    x, y, w, h = box_at(center_of(box), 1.2 * box[2:] + 4).round().astype(int)
    mask = cv2.rectangle(np.zeros(frame.shape[:2], np.uint8), (x, y), (x + w, y + h), 1, -1)
    streams = [np.ascontiguousarray(frame[..., at : at + 3]) for at in (0, 3)]
    return np.dstack([cv2.inpaint(image, mask, 1, cv2.INPAINT_NS) if image.any() else image for image in streams])


def with_twin(clip: Clip) -> list[np.ndarray]:
    """A still twin stands beside the target, which is then painted out."""
    first = clip.boxes[0]
    place = center_of(first) + TWIN_DISTANCE * extent_of(first) * clip.inwards
    later = map(painted_out, clip.frames[BEFORE : BEFORE + AFTER], clip.boxes[BEFORE:])
    return [pasted(frame, clip.frames[0], first, place) for frame in (*clip.frames[:BEFORE], *later)]


def with_exit(clip: Clip) -> list[np.ndarray]:
    """The camera turns away until the target has left at the nearer side, and stays there."""
    box = clip.boxes[BEFORE]
    to_edge = box[0] + 1.5 * box[2] if clip.inwards[0] > 0 else clip.size[0] - box[0] + 0.5 * box[2]
    frames = []
    for number, frame in enumerate(clip.frames[: BEFORE + AFTER]):
        move = -clip.inwards * round(to_edge * min(number / BEFORE, 1))
        frames.append(
            cv2.warpAffine(frame, np.column_stack([np.eye(2), move]), clip.size, borderMode=cv2.BORDER_REPLICATE)
        )
    return frames


def with_cut(clip: Clip, other: Clip) -> list[np.ndarray]:
    """The view cuts to another clip."""
    return [*clip.frames[:BEFORE], *(cv2.resize(frame, clip.size) for frame in other.frames[:AFTER])]


def with_turn(clip: Clip) -> list[np.ndarray]:
    """The picture turns around the target."""
    frames = []
    for number, (frame, box) in enumerate(zip(clip.frames, clip.boxes, strict=True)):
        turn = cv2.getRotationMatrix2D(center_of(box).tolist(), DEGREES_A_FRAME * number, 1)
        streams = [
            cv2.warpAffine(frame[..., at : at + 3], turn, clip.size, borderMode=cv2.BORDER_REFLECT) for at in (0, 3)
        ]
        frames.append(np.dstack(streams))
    return frames


def with_crossing(clip: Clip) -> tuple[list[np.ndarray], np.ndarray]:
    """Two copies of the target cross on the first frame at steady speeds. Returns their boxes too: frames × 2 × 4."""
    source, box = clip.frames[0], clip.boxes[0]
    scene = painted_out(source, box)
    middle = np.array([clip.size[0] / 2, center_of(box)[1]])
    reach = np.array([1.5 * box[2], 0.1 * box[3]])
    frames, boxes = [], []
    for phase in np.linspace(-1, 1, CROSSING_FRAMES):
        centers = middle + phase * reach, middle - 0.8 * phase * reach
        frames.append(pasted(pasted(scene, source, box, centers[0]), source, box, centers[1]))
        boxes.append([box_at(center, box[2:]) for center in centers])
    return frames, np.array(boxes)


def tracked(targets: Targets, frames: list[np.ndarray], first_boxes: np.ndarray) -> list[list[Result]]:
    """Each frame's result for each first box, with the targets kept apart as `pura track` does."""
    results: list[list[Result]] = []
    scene = Scene()
    with targets.taken() as first, targets.taken() as second:
        used = [first, second][: len(first_boxes)]

        def prompted() -> Iterator[PromptedFrame]:
            yield PromptedFrame(frames[0], dict(zip(used, first_boxes, strict=True)))
            for frame in frames[1:]:
                scene.keep_apart(used)
                yield PromptedFrame(frame, {})

        run_alone(follow(prompted(), lambda found: results.append([found[target] for target in used])))
    return results


def is_on(result: Result, box: np.ndarray) -> bool:
    return overlap_of(np.array(result.box), box) > 0.5


def measures(targets: list[Targets], clip: Clip, other: Clip) -> Iterator[tuple[str, list[float]]]:
    """Each measure's value on one clip, for each tracker."""
    cases = {
        "a twin": with_twin(clip),
        "anything after an exit": with_exit(clip),
        "another scene": with_cut(clip, other),
    }
    for name, frames in cases.items():
        runs = [[result for (result,) in tracked(each, frames, clip.boxes[:1])] for each in targets]
        yield f"false claims: {name}", [sum(not result.lost for result in run[BEFORE:]) / AFTER for run in runs]
        if name == "a twin":
            true_claims = [
                [
                    not result.lost and is_on(result, box)
                    for result, box in zip(run[1:BEFORE], clip.boxes[1:], strict=False)
                ]
                for run in runs
            ]
            yield "true claims, beside the twin", np.mean(true_claims, 1).tolist()
    frames, boxes = with_crossing(clip)
    for direction, step in (("forward", 1), ("backward", -1)):
        first, last = boxes[::step][[0, -1]]
        kept = [all(map(is_on, tracked(each, frames[::step], first)[-1], last)) for each in targets]
        yield f"crossings that keep both ids, {direction}", list(map(float, kept))
    turning = with_turn(clip)
    runs = [[result for (result,) in tracked(each, turning, clip.boxes[:1])] for each in targets]
    yield "frames kept while the picture turns", [share_kept(run, clip.boxes) for run in runs]


def share_kept(run: list[Result], boxes: np.ndarray) -> float:
    """The fraction of the last 20 frames in which the box's centre is within 0.4 target sizes of the label's."""
    pairs = zip(run[-20:], boxes[-20:], strict=True)
    errors = [
        np.linalg.norm(center_of(np.array(result.box)) - center_of(box)) / extent_of(box) for result, box in pairs
    ]
    return float(np.mean(np.array(errors) < 0.4))


def is_usable(sequence: Sequence) -> bool:
    boxes = sequence.labels.boxes[0, :TURNING_FRAMES]
    if len(sequence) < TURNING_FRAMES or not has_target(boxes).all():
        return False
    return max(boxes[0, 2], extent_of(boxes[0])) < LARGEST_TARGET * sequence.frame(0).shape[1] / 1.5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", required=True, help="a custom data set; its clips are taken at even steps")
    parser.add_argument("--config", default="small")
    parser.add_argument("--clips", type=int, default=20)
    parser.add_argument("--identity", nargs="+", choices=["false", "true"], default=["false", "true"])
    add_overrides(parser)
    arguments = parser.parse_args()
    targets = [
        parse_tracker(arguments.config, overrides=[*arguments.set, f"test.identity={value}"]).build(None, 0, batch=2)
        for value in arguments.identity
    ]
    every = sorted(open_benchmark(open_data(arguments.data_dir), "custom")[0], key=lambda sequence: sequence.name)
    usable = list(filter(is_usable, every))
    values = defaultdict(list)
    for index in progress(np.unique(np.linspace(0, len(usable) - 1, arguments.clips).round().astype(int)), "clips"):
        # The other scene has the same streams, so that none goes black.
        alike = [sequence for sequence in usable if sequence.streams.keys() == usable[index].streams.keys()]
        other = alike[[sequence.name for sequence in alike].index(usable[index].name) - max(len(alike) // 2, 1)]
        for name, by_tracker in measures(targets, Clip.of(usable[index]), Clip.of(other)):
            values[name].append(by_tracker)
    rows = [[name, *100 * np.mean(found, 0)] for name, found in values.items()]
    print(tabulate(rows, ["per cent", *(f"identity={value}" for value in arguments.identity)], floatfmt=".0f"))


if __name__ == "__main__":
    main()
