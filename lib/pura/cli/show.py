"""`pura show`"""

import argparse
from pathlib import Path

from pura.cli import flags
from pura.cli.common import add_data_dir, at_least
from pura.datasets.ground_truth import GroundTruth
from pura.datasets.layouts import sequence_named
from pura.datasets.locate import open_data
from pura.datasets.registry import BENCHMARKS
from pura.datasets.sequence import Sequence
from pura.errors import PuraError, unknown
from pura.report.drawing import write_video
from pura.report.severities import write_severities
from pura.report.strip import most_different_frames, write_strip
from pura.scoring.analysis import tracker_titles
from pura.scoring.results import load_results

_FLAGS_OF_MAPS = "config", "checkpoint", "tta", "set", "save_dir", "epoch", "stage", "device"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("results_dir", type=Path, nargs="*", help="folders with one result file a sequence")
    flags.add_dataset(parser)
    add_data_dir(parser)
    parser.add_argument("--sequence", required=True, metavar="NAME")
    frames = parser.add_mutually_exclusive_group()
    frames.add_argument(
        "--frames", type=at_least(1), nargs="+", help="those of the strip, from 1 (default: six, spread)"
    )
    frames.add_argument(
        "--differ", nargs="*", metavar="TRACKER", help="the frames where two differ most (default: the first two)"
    )
    parser.add_argument("--zoom", type=at_least(1), default=1, help="enlarge the strip around the label, so many times")
    parser.add_argument(
        "--severities", action="store_true", help="only draw one frame at each severity of the corruption"
    )
    flags.add_names(parser)
    parser.add_argument("--output_dir", type=Path, default=Path("output/pictures"), help="default: %(default)s")
    parser.add_argument("--prefix", help="the file prefix, where a folder holds several trackers")
    flags.add_corruption(parser)
    parser.add_argument("--maps", action="store_true", help="track, and draw score maps with and without the method")
    parser.add_argument("--config", help=f"for --maps: {flags.CONFIGS}")
    flags.add_tracker(parser)
    flags.add_trained(parser)
    parser.add_argument("--device", help="for --maps: cpu, cuda or cuda:N (default: a GPU if there is one)")


def run(arguments: argparse.Namespace) -> None:
    dataset = arguments.dataset_name
    corruption = flags.corruption_of(arguments)
    folders = BENCHMARKS.named(dataset).folders(open_data(arguments.data_dir, dataset))
    name = sequence_named(arguments.sequence, list(folders))
    sequence = BENCHMARKS.named(dataset).open(folders[name])
    if arguments.maps:
        _show_maps(arguments, sequence)
        return
    flags.refuse(arguments, _FLAGS_OF_MAPS, "stored results; add --maps, or leave it out")
    if arguments.severities:
        stem = arguments.output_dir / f"{name}_severities"
        write_severities(sequence, (arguments.frames or [1])[0], stem, corruption)
        print(f"wrote {stem}.png and {stem}.pdf")
        return
    truth = GroundTruth(dataset, {name: sequence.labels}, {})
    titles = tracker_titles(arguments.results_dir, dataset, flags.names_of(arguments))
    trackers = {title: load_results(folder, truth, arguments.prefix).boxes[name] for folder, title in titles.items()}
    numbers = arguments.frames
    if arguments.differ is not None:
        pair = arguments.differ or list(trackers)[:2]
        if len(pair) != 2:
            raise PuraError("--differ compares two trackers; give two result folders, and name two or none")
        for title in set(pair) - trackers.keys():
            raise unknown("tracker", title, trackers)
        numbers = most_different_frames(sequence, trackers[pair[0]], trackers[pair[1]])
    stem = arguments.output_dir / name
    write_strip(sequence, trackers, stem, numbers, corruption, arguments.zoom)
    write_video(sequence, trackers, stem.with_name(f"{name}.mp4"), corruption)
    print(f"wrote {stem}.png, {stem}.pdf and {stem}.mp4")


def _show_maps(arguments: argparse.Namespace, sequence: Sequence) -> None:
    if arguments.results_dir:
        raise PuraError("--maps tracks the sequence itself; in place of result folders, give --config and --tta")
    flags.refuse(arguments, ("severities", "differ", "names", "prefix"), "--maps; leave it out")

    from pura.evaluation.map_figure import write_maps
    from pura.tracker.own import OwnTracker
    from pura.tracker.tracker import Tracker
    from pura.tta.syntax import parse_method

    adapted = OwnTracker(flags.params_of(arguments))
    specs = {"no adaptation": adapted.with_method(parse_method("none"))}
    if adapted.params.method.method != "none":
        specs[adapted.params.method.method] = adapted
    trackers = {name: Tracker(spec.build(arguments.device, arguments.seed).take()) for name, spec in specs.items()}
    stem = arguments.output_dir / f"{sequence.name}_maps"
    write_maps(sequence, trackers, stem, arguments.frames, flags.corruption_of(arguments))
    print(f"wrote {stem}.png and {stem}.pdf")
