"""`pura test` from process start, at several batch sizes, and against an earlier checkout if one is given."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def seconds(data_dir: str, more: list[str], checkout: Path | None = None) -> float:
    environment = os.environ | ({"PYTHONPATH": str(checkout / "lib")} if checkout else {})
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "pura", "test", "--dataset_name", "custom", "--data_dir", data_dir]
        began = time.perf_counter()
        subprocess.run([*command, "--results_dir", folder, *more], env=environment, check=True, capture_output=True)
        return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir")
    parser.add_argument("--config", default="small")
    parser.add_argument("--earlier", type=Path, metavar="CHECKOUT", help="default: this one at --batch 1")
    parser.add_argument("--flags", nargs="+", default=[""], help="each a quoted set of flags, such as ' --batch 16'")
    arguments = parser.parse_args()
    tracker = ["pura", arguments.config]
    baseline_flags = [] if arguments.earlier else ["--batch", "1"]
    baseline = seconds(arguments.data_dir, tracker + baseline_flags, arguments.earlier)
    print(f"baseline: {baseline:.0f} s", flush=True)
    for flags in arguments.flags:
        taken = seconds(arguments.data_dir, tracker + flags.split())
        print(f"{flags.strip() or 'defaults'}: {taken:.0f} s, {baseline / taken:.2f} x the baseline's rate", flush=True)


if __name__ == "__main__":
    main()
