"""`pura profile`"""

import argparse
import contextlib
from pathlib import Path

from pura.cli import tracker_flags
from pura.cli.common import at_least
from pura.cli.tracker_flags import TrackerChoice
from pura.config import config_path, load_config
from pura.errors import PuraError
from pura.files import write_json
from pura.local_paths import save_folder
from pura.parameter.trained import TrainedWeights


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("experiment", nargs="?", metavar="CONFIG", help=tracker_flags.CONFIGS)
    parser.add_argument("--config", help="the same, as OSTrack names it")
    parser.add_argument("--script", type=str.lower, choices=["pura"], help="as in OSTrack")
    tracker_flags.add_changes(parser)
    tracker_flags.add_trained(parser)
    tracker_flags.add_device(parser)
    parser.add_argument("--frames", type=at_least(1), default=30, help="how many to time (default: %(default)s)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures there")


def run(arguments: argparse.Namespace) -> None:
    if arguments.experiment and arguments.config:
        raise PuraError("the config is named twice; leave out --config")
    choice = TrackerChoice.of(arguments, config=arguments.experiment or arguments.config)
    config = load_config(choice.experiment, choice.set)
    checkpoint = choice.weights()

    import torch

    from pura.devices import choose_device, provenance
    from pura.evaluation.profiling import Profiler, random_weights
    from pura.parameter.pura import parameters
    from pura.report.costs import PROFILE_FORMAT, cost_table, latex_row
    from pura.tta.syntax import parse_method

    device = choose_device(choice.device)
    is_trained = TrainedWeights(config_path(choice.experiment).stem, save_folder()).final(1).is_file()
    has_weights = checkpoint or config.test.checkpoint or is_trained
    changes_model = any(override.strip().lower().startswith("model.") for override in choice.set)
    with contextlib.ExitStack() as stack:
        if not has_weights or (changes_model and not checkpoint):
            checkpoint = stack.enter_context(random_weights(config.model))
        params = parameters(choice.experiment, checkpoint, choice.tta, choice.set)
        profiler = Profiler(params, device, arguments.frames)
        plain = profiler.cost(parse_method("none"))
        adapted = plain if params.method.label == "none" else profiler.cost(params.method)

    costs = {params.name: plain}
    if adapted is not plain:
        costs[f"{params.name} + {parse_method(choice.tta or params.config.tta.method).label}"] = adapted
    made_with = provenance(device, config.test.precision) | {"threads": torch.get_num_threads()}
    title = f"One frame at batch 1, on {made_with['device']}; threads: {made_with['threads']}"
    print(cost_table(title, costs).text())
    print(f"\n{plain.trainable_parameters:,} of {plain.parameters:,} parameters are trainable.")
    print("\nFor LaTeX:", *(latex_row(name, cost) for name, cost in costs.items()), sep="\n")
    if arguments.json:
        about = {"format": PROFILE_FORMAT, "config": params.name, "method": params.method.label, "made_with": made_with}
        write_json(arguments.json, about | adapted.as_json() | {"without_method": plain.as_json()})
