"""A fuzzer for our parsers: `python tests/fuzz.py SECONDS`. The tests run its first seeds.

A parser must give the value that a plain reading gives, or raise a PuraError of one short line.
"""

import itertools
import random
import re
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from pura import PuraError
from pura.config import config_path, load_config
from pura.datasets.shifts import Shift
from pura.footage.alignment import read_homography
from pura.media.tables import read_boxes
from pura.tta.syntax import parse_method

PIECES = [
    *"0123456789,;.-+e \t\n\r\"'#()[]{}:=*&!|@_?<%\0\x0c\xa0\u2212é٣",
    "nan",
    "inf",
    "1e999",
    "\r\n",
    "null",
    "<<",
    "!!int ",
    "9" * 30,
]


def mutated(text, rng):
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(text) + 1)
        text = text[:at] + rng.choice(["", *PIECES]) + text[at + rng.randint(0, 2) :]
    return text


def outcome(parse, given):
    try:
        return parse(given)
    except PuraError as error:
        assert len(str(error).splitlines()) == 1, str(error)
        assert len(str(error)) < 600, str(error)
        return None


def saved(text, folder):
    (folder / "file.txt").write_bytes(text.encode())
    return folder / "file.txt"


def written(numbers, rng):
    separator, end = rng.choice([",", "\t", " ", ";", ", "]), rng.choice(["\n", "\r\n", "\r"])
    return "".join(separator.join(f"{value:g}" for value in row) + end for row in numbers)


def tables(rng, folder):
    boxes = np.array([[rng.randint(-99, 999) / rng.choice([1, 4]) for _ in range(4)] for _ in range(4)])
    text = written(boxes, rng)
    assert np.array_equal(read_boxes(saved(rng.choice(["", "\ufeff", "x y w h\n", "Run 2\n\n"]) + text, folder)), boxes)
    # Damage to one row never moves or changes the others in silence.
    rows, at = text.splitlines(), rng.randrange(4)
    rows[at] = mutated(rows[at], rng)
    found = outcome(read_boxes, saved("\n".join(rows), folder))
    if found is not None and not re.match(r"\s*#", rows[at]) and len(rows[at].splitlines()) == 1:
        assert np.array_equal(np.delete(found, at, 0), np.delete(boxes, at, 0)), rows


def homographies(rng, folder):
    matrix = np.eye(3) + np.triu([[rng.randint(0, 99) / 4 for _ in range(3)] for _ in range(3)])
    text = written(matrix, rng)
    assert np.array_equal(read_homography(saved(text, folder)), matrix)
    found = outcome(read_homography, saved(mutated(text, rng), folder))
    assert found is None or np.isfinite(found).all()


def specs(rng, folder):
    momentum = rng.randint(0, 100) / 100
    text = f"pura:momentum={momentum},scale_range=[0.8,1.2]"
    assert parse_method(text).options == {"momentum": momentum, "scale_range": [0.8, 1.2]}
    outcome(parse_method, mutated(text, rng))
    outcome(Shift.parse, mutated("low_light:3@15", rng))


def overrides(rng, folder):
    window, empty = rng.randint(0, 100) / 100, saved("test:", folder)
    assert load_config(empty, [f"test.window={window}"]).test.window == window
    text = rng.choice([f"test.window={window}", "data.sources=[{kind: stills}]", "tta.options.pura.interval=5"])
    outcome(lambda override: load_config(empty, [override]), mutated(text, rng))


def configs(rng, folder):
    lines = config_path("vitb_256").read_text().split("\n\n")
    outcome(load_config, saved(mutated(rng.choice(lines), rng), folder))


TARGETS = tables, homographies, specs, overrides, configs

if __name__ == "__main__":
    stop, failures = time.monotonic() + float(sys.argv[1]), 0
    with tempfile.TemporaryDirectory() as scratch:
        for seed in itertools.takewhile(lambda _: time.monotonic() < stop, itertools.count()):
            for target in TARGETS:
                try:
                    target(random.Random(seed), Path(scratch))
                except Exception as error:
                    failures += 1
                    print(f"{target.__name__}, seed {seed}: {error!r:.300}", flush=True)
    sys.exit(f"{failures} failures in {seed} seeds" if failures else 0)
