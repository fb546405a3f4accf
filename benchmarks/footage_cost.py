"""`pura track`: the cost of eight targets over one, and memory and delay over an hour of live frames, sped up.

The manual's figures: `live`; and `targets` on RGBT234's aftertree, with boxes of 40 × 80 pixels at x = 100, 220, 340
and 460, and y = 100 and 260.
"""

import argparse
import functools
import io
import itertools
import json
import resource
import socket
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

import av
import numpy as np
from timing import seconds_each

from pura.datasets.synthetic import generate
from pura.footage.alignment import Alignment
from pura.footage.cameras import Cameras
from pura.footage.pairing import Footage
from pura.footage.prompts import Prompt
from pura.footage.tracking import Tracking
from pura.parameter.pura import parameters
from pura.tracker.own import OwnTracker

HOUR, SPEED = 90_000, 20  # frames at 25 a second, and how many times faster they are sent


def eight_targets(visible: str, thermal: str | None, boxes: list[list[float]], folder: Path) -> None:
    """The whole command but for loading the network."""
    cameras = Cameras(Footage(visible, thermal, end=4), Alignment(np.eye(3) if thermal else None))
    marks = [Prompt(target, box) for target, box in enumerate(boxes, 1)]
    runs = {}
    for count in (1, len(boxes)):
        targets = OwnTracker(parameters("small")).build("cpu", 0, count)
        runs[str(count)] = functools.partial(
            Tracking(cameras, folder).run, {count: targets}.__getitem__, marks[:count], True
        )
    one, many = seconds_each(runs, 2, 0).values()
    print(f"{len(boxes)} targets take {many / one:.2f} times as long as one")


def serve(listener: socket.socket, sent: list[int]) -> None:
    """Ten seconds of H.264, again and again."""
    encoder: Any = av.CodecContext.create("libx264", "w")
    encoder.width = 320
    encoder.height = 240
    encoder.pix_fmt = "yuv420p"
    encoder.options = {"tune": "zerolatency"}
    images = [visible for visible, _, _ in itertools.islice(generate(250, 0), 125)]
    frames = (av.VideoFrame.from_ndarray(image, "rgb24") for image in images + images[::-1])
    packets = [b"".join(map(bytes, encoder.encode(frame))) for frame in frames]
    with listener, listener.accept()[0] as client:
        began = time.monotonic()
        for sent[0], packet in zip(range(1, HOUR + 1), itertools.cycle(packets), strict=False):
            time.sleep(max(began + sent[0] / (25 * SPEED) - time.monotonic(), 0))
            client.sendall(packet)


def live_hour(folder: Path) -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    sent = [0]
    samples = []

    class Watcher(io.StringIO):
        def write(self, line: str) -> int:
            if line.strip():
                number = json.loads(line)["frame"]
                samples.append((number, sent[0] - number, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss))
            return len(line)

    threading.Thread(target=serve, args=(listener, sent), daemon=True).start()
    footage = Footage(f"tcp://127.0.0.1:{listener.getsockname()[1]}", None, patience=0)
    box = next(generate(250, 0))[2].tolist()
    build = functools.partial(OwnTracker(parameters("small")).build, "cpu", 0)
    Tracking(Cameras(footage), folder, lines=Watcher()).run(build, [Prompt(1, box)], True)
    numbers, behind, peaks = np.array(samples).T
    early = (numbers > HOUR // 10) & (numbers < HOUR // 5)
    late = numbers > 0.9 * HOUR
    print(f"tracked {len(samples)} of {HOUR} frames; peak memory, late over early: {peaks[-1] / peaks[early][0]:.3f}")
    for name, part in (("early", early), ("late", late)):
        delays = behind[part] / (25 * SPEED)
        print(f"{name}: median delay {np.median(delays):.2f} s, at most {delays.max():.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["targets", "live"])
    parser.add_argument("--visible", help="for targets: a folder or a video")
    parser.add_argument("--thermal")
    parser.add_argument("--box", type=float, nargs=4, action="append", help="once for each target")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.what == "live":
            live_hour(Path(folder))
        else:
            eight_targets(arguments.visible, arguments.thermal, arguments.box, Path(folder))


if __name__ == "__main__":
    main()
