"""Track a target in your own footage. The same as `pura track`."""

import sys

from pura.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main(["track", *sys.argv[1:]]))
