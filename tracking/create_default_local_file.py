"""Record the data and output folders once. The same as `pura paths`."""

import sys

from pura.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main(["paths", *sys.argv[1:]]))
