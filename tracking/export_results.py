"""Write results for a MATLAB toolkit. The same as `pura export`."""

import sys

from pura.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main(["export", *sys.argv[1:]]))
