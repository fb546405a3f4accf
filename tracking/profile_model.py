"""Count a tracker's parameters and operations, and time it. The same as `pura profile`."""

import sys

from pura.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main(["profile", *sys.argv[1:]]))
