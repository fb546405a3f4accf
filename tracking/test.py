"""Run a tracker on a benchmark. The same as `pura test`."""

import sys

from pura.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main(["test", *sys.argv[1:]]))
