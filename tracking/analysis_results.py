"""Score result folders. The same as `pura analyze`."""

import sys

from pura.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main(["analyze", *sys.argv[1:]]))
