"""What `auto` adds to a frame's time, on `small` or on a user's tracker."""

import argparse
import functools

from timing import seconds_each

import pura
from pura.data.synthetic import generate
from pura.experiments.tracker_specs import ForeignTracker, OwnTracker
from pura.parameter.pura import parameters
from pura.tta.spec import parse_method


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tracker", help="package.module:Class (default: ours)")
    parser.add_argument("--config")
    arguments = parser.parse_args()
    spec: OwnTracker | ForeignTracker = (
        ForeignTracker(arguments.tracker, arguments.config, parse_method("none"))
        if arguments.tracker
        else OwnTracker(parameters(arguments.config or "small"))
    )
    visible, _, box = next(generate(2, seed=0))
    frame, calls = pura.join_modalities(visible // 5, None), {}  # dark, so that it has work to do
    for method in ("none", "auto"):
        tracker = spec.with_method(parse_method(method)).build("cpu", 0)
        tracker.initialize(frame, {"init_bbox": box})
        calls[method] = functools.partial(tracker.track, frame)
    seconds = seconds_each(calls, rounds=200, warm_up=10)
    print({name: f"{1000 * taken:.2f} ms" for name, taken in seconds.items()})
    print(f"auto adds {seconds['auto'] / seconds['none'] - 1:.1%}")


if __name__ == "__main__":
    main()
