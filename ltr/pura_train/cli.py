"""The `pura-train` command."""

import argparse
import os
import sys
from pathlib import Path

from pura.cli.common import Parser, add_and_load_plugins, add_data_dir, add_overrides, at_least, run_command
from pura.datasets.registry import BENCHMARKS
from pura.errors import PuraError
from pura.files import one_writer
from pura.parameter.pura import trained_checkpoint


def main(argv: list[str] | None = None) -> int:
    """Runs `pura-train`, and returns its exit code."""
    argv = sys.argv[1:] if argv is None else argv
    return run_command(
        lambda: _parse_and_train(argv), quiet=os.environ.get("RANK", "0") != "0", debug="--debug" in argv
    )


def _parse_and_train(argv: list[str]) -> int | None:
    parser = Parser(prog="pura-train", description="Train the baseline tracker: the box head, then the score heads.")
    add_and_load_plugins(parser, argv)
    add_arguments(parser)
    return _train(parser.parse_args(argv), argv)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--script", choices=["pura"], default="pura")
    parser.add_argument(
        "--config", help="an experiment or a YAML file (default: that of --init's weights, or vitb_256)"
    )
    parser.add_argument("--stage", type=int, choices=[1, 2], help="only this stage (default: both)")
    add_data_dir(parser)
    parser.add_argument(
        "--dataset_name", type=str.lower, choices=list(BENCHMARKS), help="only this one (default: any layout)"
    )
    parser.add_argument("--save_dir", type=Path, default=Path("output"), help="default: %(default)s")
    parser.add_argument(
        "--init", help="small, base, a checkpoint, a timm or Hugging Face id, or none (default: the config's)"
    )
    parser.add_argument("--mode", choices=["single", "multiple"], default="single")
    parser.add_argument("--nproc_per_node", type=at_least(1), help="with --mode multiple (default: one a GPU)")
    parser.add_argument("--use_lmdb", type=int, choices=[0, 1], default=0, help="read what `pura pack` wrote")
    parser.add_argument(
        "--preview",
        type=Path,
        nargs="?",
        const=Path("samples.jpg"),
        metavar="IMAGE",
        help="only draw a sheet of training samples (default: %(const)s)",
    )
    add_overrides(parser)


def _train(arguments: argparse.Namespace, argv: list[str]) -> int | None:
    from pura.data.locate import open_data
    from pura_train.experiment import load_experiment

    name, config = load_experiment(arguments.config, arguments.init, arguments.set)
    usual = None if any(source.path for source in config.data.sources) else os.environ.get("PURA_LASHER_DIR")
    folder = arguments.data_dir or (None if arguments.dataset_name else usual)
    data = open_data(folder, arguments.dataset_name, bool(arguments.use_lmdb))
    if arguments.preview:
        from pura_train.preview import write_preview

        write_preview(arguments.preview, config, data, arguments.dataset_name)
        return None
    if arguments.mode == "single" and (arguments.nproc_per_node or 1) > 1:
        raise PuraError("--nproc_per_node has no effect on its own; add --mode multiple")
    if arguments.mode == "multiple" and "WORLD_SIZE" not in os.environ:
        return _relaunch(arguments.nproc_per_node, argv)

    from pura_train.distributed import join_world
    from pura_train.train_settings.pura import Settings, run

    stages = (arguments.stage,) if arguments.stage else (1, 2)
    settings = Settings(config, name, data, arguments.save_dir, stages, arguments.dataset_name)
    with one_writer(trained_checkpoint(settings.name, settings.save_dir, 1).parent), join_world() as world:
        run(settings, world)
    return None


def _relaunch(processes: int | None, argv: list[str]) -> int:
    import subprocess

    torchrun = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={processes or 'auto'}"]
    local = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    return subprocess.call([*torchrun, *local, "-m", "pura_train", *argv])
