"""The `pura-train` command."""

import argparse
import functools
import logging
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from pura.cli.common import (
    Parser,
    add_and_load_plugins,
    add_data_dir,
    add_overrides,
    at_least,
    run_command,
    without_debug_level,
)
from pura.cli.flags import dataset_name
from pura.config import load_config
from pura.datasets.locate import folder_of_dataset, open_data
from pura.errors import PuraError
from pura.files import one_writer
from pura.local_paths import save_folder
from pura.parameter.trained import TrainedWeights
from pura.plugins import import_users_module

if TYPE_CHECKING:
    from pura.parameter.sweep import Variant
    from pura_train.train_settings.pura import Settings

log = logging.getLogger(__name__)


def main(argv: list[str] | None = None) -> int:
    """Runs `pura-train`, and returns its exit code."""
    argv = without_debug_level(sys.argv[1:] if argv is None else argv)
    exit_code = run_command(
        lambda: _parse_and_train(argv), quiet=os.environ.get("RANK", "0") != "0", debug="--debug" in argv
    )
    if exit_code:
        _leave_other_processes(exit_code)
    return exit_code


def _leave_other_processes(exit_code: int) -> None:
    """Ends at once if this process still trains with others, since an orderly exit would wait for them.

    torchrun then ends the rest.
    """
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(exit_code)


def _parse_and_train(argv: list[str]) -> int | None:
    parser = Parser(prog="pura-train", description="Train the baseline tracker: the box head, then the score heads.")
    add_and_load_plugins(parser, argv)
    add_arguments(parser)
    return _train(parser.parse_args(argv), argv)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--script", default="pura", help="pura, or your own file or module with run(settings)")
    parser.add_argument(
        "--config", help="an experiment or a YAML file (default: that of --init's weights, or vitb_256)"
    )
    parser.add_argument("--stage", type=int, choices=[1, 2], help="only this stage (default: both)")
    add_data_dir(parser)
    parser.add_argument(
        "--dataset_name",
        "--dataset",
        type=functools.partial(dataset_name, split="train"),
        metavar="NAME",
        help="only this benchmark's layout (default: any)",
    )
    parser.add_argument("--save_dir", type=Path, help="the root of checkpoints and logs (default: output)")
    parser.add_argument(
        "--init", help="a shipped tracker, a checkpoint, a timm or Hugging Face id, or none (default: the config's)"
    )
    parser.add_argument("--config_prv", metavar="CONFIG", help="start from that experiment's weights in --save_dir")
    parser.add_argument("--script_prv", metavar="SCRIPT", help="as in OSTrack; here --config_prv alone decides")
    parser.add_argument("--use_wandb", type=int, choices=[0, 1], default=0, help="as in OSTrack; only 0 is supported")
    parser.add_argument("--mode", choices=["single", "multiple", "multi_node"], default="single")
    parser.add_argument("--nproc_per_node", type=at_least(1), help="with --mode multiple (default: one a GPU)")
    parser.add_argument("--use_lmdb", type=int, choices=[0, 1], default=0, help="read what `pura pack` wrote")
    parser.add_argument("--overwrite", action="store_true", help="train again, in place of an earlier run of this name")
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
    _refuse_unsupported(arguments)
    run = _script(arguments.script)

    from pura.parameter.sweep import variants
    from pura_train.experiment import experiment_name

    save_dir = save_folder(arguments.save_dir)
    init = arguments.init
    if arguments.config_prv:
        init = str(TrainedWeights(Path(arguments.config_prv).stem, save_dir).find())
    for variant in variants(experiment_name(arguments.config, init), arguments.set):
        if variant.swept:
            log.info("training %s", variant.trained_name)
        exit_code = _train_variant(variant, init, run, arguments, argv)
        if exit_code is not None:
            return exit_code
    return None


def _train_variant(
    variant: "Variant",
    init: str | None,
    run: Callable[["Settings"], object],
    arguments: argparse.Namespace,
    argv: list[str],
) -> int | None:
    """Trains one experiment. Returns an exit code if the command ends with it."""
    from pura_train.experiment import load_experiment

    save_dir = save_folder(arguments.save_dir)
    experiment, config = load_experiment(variant.experiment, init, variant.overrides)
    usual = None if any(source.path for source in config.data.sources) else folder_of_dataset("lasher")
    folder = arguments.data_dir or (None if arguments.dataset_name else usual)
    data = open_data(folder, arguments.dataset_name, bool(arguments.use_lmdb))
    if arguments.preview:
        from pura_train.preview import write_preview

        write_preview(arguments.preview, config, data, arguments.dataset_name)
        return 0
    if arguments.mode == "single" and (arguments.nproc_per_node or 1) > 1:
        raise PuraError("--nproc_per_node has no effect on its own; add --mode multiple")
    if arguments.mode == "multiple" and "WORLD_SIZE" not in os.environ:
        return _relaunch(arguments.nproc_per_node, argv)

    from pura_train.distributed import join_world
    from pura_train.train_settings.pura import Settings

    name = variant.trained_name
    filed_model = load_config(experiment).model
    stages = (arguments.stage,) if arguments.stage else (1, 2)
    with one_writer(TrainedWeights(name, save_dir).folder), join_world() as world:
        run(
            Settings(
                config, name, data, save_dir, world, stages, arguments.dataset_name, filed_model, arguments.overwrite
            )
        )
    return None


def _refuse_unsupported(arguments: argparse.Namespace) -> None:
    """Says what to type in place of those of OSTrack's flags that mean nothing here."""
    if arguments.use_wandb:
        raise PuraError("--use_wandb 1 is not supported; give 0, and run wandb sync on the TensorBoard folder")
    if arguments.mode == "multi_node":
        raise PuraError("--mode multi_node is torchrun's job; on each machine, run torchrun ... -m pura_train ...")
    if arguments.script_prv and not arguments.config_prv:
        raise PuraError("--script_prv names no weights; add --config_prv CONFIG, or give --init FILE")
    if arguments.config_prv and arguments.init:
        raise PuraError("--config_prv and --init both name the starting weights; leave one of them out")


def _script(name: str) -> Callable[["Settings"], object]:
    """The `run` function of our settings module, or of the user's."""
    fix = "give --script pura, or a Python file of yours with run(settings)"
    module = import_users_module("pura_train.train_settings.pura" if name.lower() == "pura" else name, fix)
    if not callable(getattr(module, "run", None)):
        raise PuraError(f"{name}: it has no function run; {fix}")
    return module.run


def _relaunch(processes: int | None, argv: list[str]) -> int:
    import subprocess

    torchrun = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={processes or 'auto'}"]
    local = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    return subprocess.call([*torchrun, *local, "-m", "pura_train", *argv])
