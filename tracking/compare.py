"""Compare adaptation methods. The same as `pura compare`."""

import sys

from pura.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main(["compare", *sys.argv[1:]]))
