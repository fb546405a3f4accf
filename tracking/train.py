"""Train the baseline tracker. The same as `pura-train`."""

from pura_train.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
