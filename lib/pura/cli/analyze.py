"""`pura analyze`"""

import argparse
import itertools
import re
from dataclasses import replace
from pathlib import Path

from pura.cli import flags
from pura.cli.common import add_data_dir
from pura.datasets.ground_truth import load_ground_truth
from pura.errors import PuraError, unknown
from pura.files import write_json
from pura.report.analysis_tables import attribute_table, sequence_table
from pura.report.costs import Cost, read_cost
from pura.report.presentation import Presentation
from pura.report.quoted import read_quoted
from pura.scoring.analysis import Analysis, analyze, check_baseline_serves, folders_by_benchmark
from pura.scoring.result_files import results_folder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("results_dir", type=Path, nargs="*", help="folders with one result file a sequence")
    flags.add_datasets(parser)
    flags.add_names(parser)
    flags.add_highlight(parser)
    parser.add_argument("--sort", action="store_true", help="order the rows by success (default: as they are given)")
    parser.add_argument("--quoted", type=Path, metavar="FILE", help="a table of scores from papers, for further rows")
    parser.add_argument(
        "--fps",
        nargs="+",
        default=[],
        metavar="TRACKER=FPS",
        help="for the plot of speed (default: from _time.txt files)",
    )
    parser.add_argument(
        "--profiles", type=Path, nargs="+", metavar="FILE", help="what `pura profile --json` wrote: one for each folder"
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
    _take_folders_from_dataset_names(arguments)
    folders = arguments.results_dir
    names = flags.names_of(arguments)
    datasets = flags.dataset_names(arguments.dataset_name)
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
    if arguments.sort:
        analyses = [replace(analysis, methods=analysis.ranking) for analysis in analyses]
    shown = _presentation(arguments, analyses)
    tables = [shown.benchmarks_table(analyses)] if several else []
    for analysis in analyses:
        if not several or arguments.baseline:
            tables.append(shown.overall_table(analysis))
        if arguments.per_attribute:
            tables.append(attribute_table(analysis))
        if arguments.per_sequence:
            tables.append(sequence_table(analysis))
    print("\n\n".join(table.text() for table in tables))
    if arguments.json:
        by_dataset = {analysis.truth.dataset: analysis.as_json() for analysis in analyses}
        write_json(arguments.json, by_dataset if several else by_dataset.popitem()[1])
    if arguments.report:
        from pura.report.analysis_page import write_analysis, write_benchmarks

        if several:
            page = write_benchmarks(analyses, arguments.report, shown)
        else:
            page = write_analysis(analyses[0], arguments.report, shown)
        print(f"report in {page}")


def _presentation(arguments: argparse.Namespace, analyses: list[Analysis]) -> Presentation:
    scored = [method.name for analysis in analyses for method in analysis.methods]
    named = [] if arguments.sort else [name for name in arguments.names or [] if name in scored]
    order = list(dict.fromkeys([*named, *scored]))
    return Presentation(
        order,
        flags.highlighted_of(arguments, order),
        _speeds(arguments.fps, order),
        _costs(arguments.profiles, arguments.results_dir, analyses),
        read_quoted(arguments.quoted) if arguments.quoted else {},
    )


def _take_folders_from_dataset_names(arguments: argparse.Namespace) -> None:
    """In `--dataset_name gtot lasher A B`, the parser gives the folders to the flag too."""
    words = arguments.dataset_name
    if arguments.results_dir:
        return
    if len(words) < 2:
        raise PuraError("no result folder; name one or more, as in pura analyze FOLDER --dataset_name lasher")
    names = 1 + len(list(itertools.takewhile(_names_datasets, words[1:-1])))
    arguments.dataset_name = words[:names]
    arguments.results_dir = [Path(word) for word in words[names:]]


def _names_datasets(word: str) -> bool:
    try:
        flags.dataset_names([word])
    except PuraError:
        return False
    return "/" not in word


def _costs(profiles: list[Path] | None, folders: list[Path], analyses: list[Analysis]) -> dict[str, Cost]:
    """The cost of each tracker, by its name in the tables."""
    if not profiles:
        return {}
    if len(profiles) != len(folders):
        raise PuraError(f"--profiles has {len(profiles)} files for {len(folders)} folders; give one each")
    costs = {}
    for analysis in analyses:
        by_folder = {
            results_folder(folder, analysis.truth.dataset).resolve(): read_cost(profile)
            for folder, profile in zip(folders, profiles, strict=True)
        }
        for method in analysis.methods:
            first_run = next(iter(method.runs.values()))
            costs[method.name] = by_folder[first_run.results.folder.resolve()]
    return costs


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
