"""`pura analyze`"""

import argparse
from pathlib import Path

from pura.cli import flags
from pura.cli.common import add_data_dir
from pura.datasets.ground_truth import load_ground_truth
from pura.files import write_json
from pura.report.analysis_tables import attribute_table, overall_table, sequence_table
from pura.scoring.analysis import analyze


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("results_dir", type=Path, nargs="+", help="folders with one result file a sequence")
    flags.add_dataset(parser)
    add_data_dir(parser, default="the labels in the rgbt package")
    parser.add_argument("--baseline", metavar="FOLDER", help="give every other tracker's difference from this one")
    parser.add_argument("--prefix", nargs="+", default=[], help="file prefixes, where a folder holds several trackers")
    parser.add_argument("--allow_partial", action="store_true", help="score what is there, and say what is not")
    parser.add_argument("--per_attribute", action="store_true", help="also print a row for each attribute")
    parser.add_argument("--per_sequence", action="store_true", help="also print a row for each sequence")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write all scores, as fractions")
    parser.add_argument("--report", type=Path, metavar="DIR", help="write a page, plots and tables")


def run(arguments: argparse.Namespace) -> None:
    truth = load_ground_truth(arguments.dataset_name, arguments.data_dir)
    analysis = analyze(arguments.results_dir, truth, arguments.baseline, arguments.prefix, arguments.allow_partial)
    wanted = (
        (overall_table, True),
        (attribute_table, arguments.per_attribute),
        (sequence_table, arguments.per_sequence),
    )
    print("\n\n".join(table(analysis).text() for table, shown in wanted if shown))
    if arguments.json:
        write_json(arguments.json, analysis.as_json())
    if arguments.report:
        from pura.report.analysis_page import write_analysis

        print(f"report in {write_analysis(analysis, arguments.report)}")
