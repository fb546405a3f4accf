"""Draw results on a sequence. The same as `pura show`."""

import sys

from pura.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main(["show", *sys.argv[1:]]))
