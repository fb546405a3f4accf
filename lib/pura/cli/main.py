"""The `pura` command."""

import argparse
import importlib
import sys

from pura.cli.common import Parser, add_and_load_plugins, run_command, without_debug_level
from pura.errors import unknown
from pura.version import __version__

COMMANDS = {
    "demo": "track a generated sequence with and without adaptation",
    "track": "track a target in your own videos or image folders",
    "review": "check and correct tracks on a local page",
    "test": "run a tracker on a benchmark",
    "analyze": "score result folders, and write a report",
    "export": "write results for a benchmark's MATLAB toolkit",
    "show": "draw results on a sequence, as a video and a strip of frames, or draw score maps",
    "compare": "run and score methods over data sets, corruptions and seeds",
    "profile": "count a tracker's parameters and operations, and time it",
    "paths": "record the data and output folders once",
    "check": "list every problem in a data set",
    "pack": "pack a data set into LMDB",
    "onnx": "export the tracker with its adaptation to ONNX",
    "trax": "serve a tracker to the VOT toolkit",
    "classify": "run adaptation methods on an imbalanced stream of images",
}


def main(argv: list[str] | None = None) -> int:
    """Runs a `pura` command, and returns its exit code."""
    name, *rest = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if name in ("-h", "--help"):
        listing = "".join(f"  {command:10}{purpose}\n" for command, purpose in COMMANDS.items())
        print(f"usage: pura COMMAND [--help]\n\n{listing}\nTo train, use pura-train.")
        return 0
    if name == "--version":
        print(__version__)
        return 0
    rest = without_debug_level(rest)
    return run_command(lambda: _dispatch(name, rest), debug="--debug" in rest)


def _dispatch(name: str, argv: list[str]) -> int | None:
    if name not in COMMANDS:
        raise unknown("command", name, COMMANDS)
    # Only the chosen command is imported, and it imports torch only once its arguments are known to be good.
    command = importlib.import_module(f"pura.cli.{name}")
    parser = Parser(prog=f"pura {name}", description=f"{COMMANDS[name][0].upper()}{COMMANDS[name][1:]}.")
    add_and_load_plugins(parser, argv)
    command.add_arguments(parser)
    arguments = parser.parse_args(argv, argparse.Namespace(typed=argv))
    return command.run(arguments)
