"""`pura onnx`"""

import argparse
from pathlib import Path

from pura.cli import tracker_flags
from pura.cli.tracker_flags import TrackerChoice


def add_arguments(parser: argparse.ArgumentParser) -> None:
    tracker_flags.add_config(parser)
    tracker_flags.add_changes(parser)
    tracker_flags.add_trained(parser)
    parser.add_argument(
        "--int8", action="store_true", help="quantize the backbones, which is faster and moves the boxes"
    )
    parser.add_argument("--output_dir", type=Path, default=Path("output/onnx"), help="default: %(default)s")
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier export")


def run(arguments: argparse.Namespace) -> None:
    from pura.deploy.export import export_tracker

    params = TrackerChoice.of(arguments).params()
    export_tracker(params, arguments.output_dir, arguments.int8, arguments.overwrite)
    print(f"exported to {arguments.output_dir}")
