"""`pura compare`"""

import argparse
from pathlib import Path

from pura.cli import flags
from pura.cli.common import add_data_dir, add_overrides
from pura.datasets.registry import BENCHMARKS
from pura.errors import PuraError

_METHODS = ["none", "bn", "adabn", "tent", "eta", "cotta", "tribe", "pura_update", "pura_recovery", "pura", "anchored"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_config(parser)
    parser.add_argument("--dataset_name", type=str.lower, choices=list(BENCHMARKS), nargs="+", required=True)
    add_data_dir(parser)
    parser.add_argument("--results_dir", type=Path, default=Path("output/compare"), help="default: %(default)s")
    parser.add_argument("--methods", nargs="+", default=_METHODS, help=f"each {flags.METHOD_SYNTAX} (default: all)")
    parser.add_argument(
        "--severities", type=int, choices=range(4), nargs="+", default=[0, 1, 2, 3], help="default: all"
    )
    parser.add_argument(
        "--persistent",
        type=int,
        choices=range(1, 4),
        nargs="*",
        default=[3],
        help="severities of one draw a sequence (default: 3)",
    )
    flags.add_corrupted_modality(parser)
    parser.add_argument("--seeds", type=flags.seed, nargs="+", default=[0, 1, 2], help="default: 0 1 2")
    parser.add_argument("--checkpoint", type=Path, help="ours, or a published .pth.tar (default: the config's)")
    add_overrides(parser)
    flags.add_workers(parser)


def run(arguments: argparse.Namespace) -> None:
    from pura.data.corruption import CLEAN, Corruption
    from pura.data.locate import open_data
    from pura.experiments.comparison import Comparison, TestSet
    from pura.experiments.comparison_report import write_comparison
    from pura.experiments.workers import failure_summary, run_jobs
    from pura.parameter.pura import parameters
    from pura.tta.spec import parse_method

    params = parameters(arguments.config or "small", arguments.checkpoint, overrides=arguments.set)
    methods = list({spec.label: spec for spec in map(parse_method, arguments.methods)}.values())
    kinds = [(level, False) for level in arguments.severities] + [(level, True) for level in arguments.persistent]
    conditions = [Corruption(*kind, arguments.corrupt_modality) if kind[0] else CLEAN for kind in dict.fromkeys(kinds)]
    benchmarks = [
        TestSet.open(open_data(arguments.data_dir, name, arguments.use_lmdb), name)
        for name in dict.fromkeys(arguments.dataset_name)
    ]
    seeds = list(dict.fromkeys(arguments.seeds))
    comparison = Comparison(params, methods, benchmarks, conditions, seeds, arguments.results_dir)
    failed = run_jobs(comparison.claim_jobs(arguments.overwrite), arguments.threads, arguments.num_gpus)
    if failed:
        raise PuraError(failure_summary(failed))
    summary, page = write_comparison(comparison, "cpu" if arguments.num_gpus == 0 else None)
    print(f"{summary.text()}\nreport in {page}")
