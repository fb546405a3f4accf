"""Scoring one LasHeR tracker from process start, against the `rgbt` package."""

import argparse
import functools
import subprocess
import sys

from timing import seconds_each

RGBT = """
import sys
from rgbt import LasHeR
benchmark = LasHeR()
benchmark("tracker", sys.argv[1])
print([measure("tracker")[0] for measure in (benchmark.PR, benchmark.NPR, benchmark.SR)])
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results_dir", help="one tracker's files for the LasHeR test set")
    folder = parser.parse_args().results_dir
    commands = {"ours": ["-m", "pura", "analyze", folder, "--dataset_name", "lasher"], "rgbt": ["-c", RGBT, folder]}
    calls = {
        name: functools.partial(subprocess.check_output, [sys.executable, *rest]) for name, rest in commands.items()
    }
    seconds = seconds_each(calls, rounds=3)
    print(
        f"ours {seconds['ours']:.2f} s, rgbt {seconds['rgbt']:.2f} s: {seconds['rgbt'] / seconds['ours']:.1f} x faster"
    )


if __name__ == "__main__":
    main()
