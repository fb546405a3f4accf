#!/usr/bin/env bash
# Sets up .venv if needed, then runs the demo or the tests. PYTHON chooses the interpreter.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"

mode="${1:-}"
case "$mode" in
    "" | --demo) package="." ;;
    --test) package=".[dev,onnx,jpeg4py,review,vot]" ;;
    *) echo "usage: ./install.sh [--demo | --test [pytest's arguments]]" >&2; exit 2 ;;
esac

python="${PYTHON:-python3}"
if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))'; then
    echo "error: $python is missing or older than 3.10; set PYTHON to a newer one" >&2
    exit 1
fi
[ -x .venv/bin/pip ] || "$python" -m venv .venv

stamp=".venv/installed-$({ echo "$PWD $package"; cat pyproject.toml; } | cksum | cut -d ' ' -f 1)"
if [ ! -e "$stamp" ]; then
    .venv/bin/python -m pip install --editable "$package"
    touch "$stamp"
fi

# Two programs that read our outputs in the tests. They need another OpenCV than ours, and so their own environment.
if [ "$mode" = --test ] && [ ! -e .venv/readers/installed ]; then
    .venv/bin/python -m venv .venv/readers
    .venv/readers/bin/python -m pip install "datumaro>=1.11" "vot-toolkit>=0.7" "attributee!=0.1.10"  # that one fails to import
    .venv/readers/bin/python -m pip install --force-reinstall --no-deps "opencv-python-headless<5"  # needs no display
    touch .venv/readers/installed
fi

case "$mode" in
    --demo) exec .venv/bin/pura demo "${@:2}" ;;
    --test) .venv/bin/python -m compileall -q lib ltr; exec .venv/bin/python -m pytest "${@:2}" ;;
    *) echo "installed; run: source .venv/bin/activate" ;;
esac
