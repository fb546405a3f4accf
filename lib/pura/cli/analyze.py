"""`pura analyze`"""

import argparse
import re
from pathlib import Path

from pura.cli import flags
from pura.cli.common import add_data_dir
from pura.datasets.ground_truth import load_ground_truth
from pura.datasets.registry import BENCHMARKS
from pura.errors import PuraError, unknown
from pura.files import write_json
from pura.report.analysis_tables import attribute_table, benchmarks_table, overall_table, sequence_table
from pura.scoring.analysis import analyze, check_baseline_serves, folders_by_benchmark


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("results_dir", type=Path, nargs="+", help="folders with one result file a sequence")
    parser.add_argument(
        "--dataset_name",
        action="append",
        required=True,
        help=f"{', '.join(BENCHMARKS)}; several with commas, or by repeating it",
    )
    flags.add_names(parser)
    parser.add_argument(
        "--fps",
        nargs="+",
        default=[],
        metavar="TRACKER=FPS",
        help="for the plot of speed (default: from _time.txt files)",
    )
    parser.add_argument(
        "--toolkit", type=Path, nargs="+", default=[], metavar="DIR", help="GTOT's or VTUAV's, for their attributes"
    )
    add_data_dir(parser, default="the labels in the rgbt package")
    parser.add_argument("--baseline", metavar="FOLDER", help="give every other tracker's difference from this one")
    parser.add_argument("--prefix", nargs="+", default=[], help="file prefixes, where a folder holds several trackers")
    parser.add_argument("--allow_partial", action="store_true", help="score what is there, and say what is not")
    parser.add_argument("--per_attribute", action="store_true", help="also print a row for each attribute")
    parser.add_argument("--per_sequence", action="store_true", help="also print a row for each sequence")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write all scores, as fractions")
    parser.add_argument("--report", type=Path, metavar="DIR", help="write a page, plots and tables")


def run(arguments: argparse.Namespace) -> None:
    folders = arguments.results_dir
    names = flags.names_of(arguments)
    datasets = dict.fromkeys(" ".join(arguments.dataset_name).lower().replace(",", " ").split())
    truths = [load_ground_truth(name, arguments.data_dir, arguments.toolkit) for name in datasets]
    several = len(truths) > 1
    if arguments.toolkit and not any(truth.attributes for truth in truths):
        raise PuraError(f"{arguments.toolkit[0]}: no attributes of these sequences; give the folder with AttrMat*.mat")
    served = folders_by_benchmark(folders, truths, next(iter(arguments.prefix), None)) if several else [folders]
    for found, truth in zip(served, truths, strict=True):
        check_baseline_serves(arguments.baseline, folders, found, truth, names)
    analyses = [
        analyze(found, truth, arguments.baseline, arguments.prefix, arguments.allow_partial, names)
        for found, truth in zip(served, truths, strict=True)
    ]
    order = list(
        dict.fromkeys([*names.values(), *(method.name for analysis in analyses for method in analysis.methods)])
    )
    speeds = _speeds(arguments.fps, order)
    wanted = (
        (overall_table, not several or arguments.baseline),
        (attribute_table, arguments.per_attribute),
        (sequence_table, arguments.per_sequence),
    )
    tables = [table(analysis) for analysis in analyses for table, shown in wanted if shown]
    print("\n\n".join(table.text() for table in ([benchmarks_table(analyses)] if several else []) + tables))
    if arguments.json:
        by_dataset = {analysis.truth.dataset: analysis.as_json() for analysis in analyses}
        write_json(arguments.json, by_dataset if several else by_dataset.popitem()[1])
    if arguments.report:
        from pura.report.analysis_page import write_analysis, write_benchmarks

        folder = arguments.report
        page = (
            write_benchmarks(analyses, folder, order, speeds)
            if several
            else write_analysis(analyses[0], folder, order, speeds)
        )
        print(f"report in {page}")


def _speeds(typed: list[str], trackers: list[str]) -> dict[str, float]:
    speeds = {}
    for text in typed:
        name, _, value = text.rpartition("=")
        if not re.fullmatch(r"\d+\.?\d*", value) or not float(value):
            raise PuraError(f"--fps {text}: write a tracker's name and its frames a second, as ViPT=24.8")
        if name not in trackers:
            raise unknown("tracker", name, trackers)
        speeds[name] = float(value)
    return speeds
