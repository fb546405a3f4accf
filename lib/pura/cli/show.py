"""`pura show`"""

import argparse
from pathlib import Path

from pura.cli import flags, tracker_flags
from pura.cli.common import add_data_dir, at_least
from pura.cli.tracker_flags import TrackerChoice
from pura.datasets.ground_truth import GroundTruth
from pura.datasets.layouts import sequence_named
from pura.datasets.locate import open_data
from pura.datasets.registry import BENCHMARKS
from pura.datasets.sequence import Sequence
from pura.errors import PuraError, refuse_flags, some, unknown
from pura.report.drawing import write_video
from pura.report.severities import write_severities
from pura.report.strip import Strip, most_different_frames, write_strips
from pura.scoring.analysis import tracker_titles
from pura.scoring.results import load_results

_FLAGS_OF_RESULTS = "severities", "differ", "names", "highlight", "prefix"
_FLAGS_OF_MAPS = "config", "checkpoint", "tta", "set", "save_dir", "epoch", "stage", "device"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("results_dir", type=Path, nargs="*", help="folders with one result file a sequence")
    flags.add_dataset(parser)
    add_data_dir(parser)
    parser.add_argument("--sequence", required=True, nargs="+", action="extend", metavar="NAME", help="a row each")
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
    parser.add_argument(
        "--search_region", action="store_true", help="with --severities, only the crop around the label"
    )
    flags.add_names(parser)
    flags.add_highlight(parser)
    parser.add_argument("--output_dir", type=Path, default=Path("output/pictures"), help="default: %(default)s")
    parser.add_argument("--prefix", help="the file prefix, where a folder holds several trackers")
    flags.add_corruption(parser)
    parser.add_argument("--maps", action="store_true", help="track, and draw score maps with and without the method")
    parser.add_argument("--config", help=f"for --maps: {tracker_flags.CONFIGS}")
    tracker_flags.add_changes(parser)
    tracker_flags.add_trained(parser)
    parser.add_argument("--device", help="for --maps: cpu, cuda or cuda:N (default: a GPU if there is one)")


def run(arguments: argparse.Namespace) -> None:
    sequences = _sequences(arguments)
    if not arguments.severities:
        refuse_flags({"search_region": arguments.search_region}, "this figure; add --severities")
    if arguments.maps:
        for sequence in sequences:
            _show_maps(arguments, sequence)
        return
    refuse_flags(
        {name: getattr(arguments, name) for name in _FLAGS_OF_MAPS}, "stored results; add --maps, or leave it out"
    )
    corruption = flags.corruption_of(arguments)
    if arguments.severities:
        for sequence in sequences:
            stem = arguments.output_dir / f"{sequence.name}_severities"
            write_severities(sequence, (arguments.frames or [1])[0], stem, corruption, arguments.search_region)
            print(f"wrote {stem}.png and {stem}.pdf")
        return
    strips = [_strip(arguments, sequence) for sequence in sequences]
    highlighted = flags.highlighted_of(arguments, strips[0].trackers)
    stem = arguments.output_dir / (sequences[0].name if len(sequences) == 1 else "sequences")
    write_strips(strips, stem, corruption, arguments.zoom, highlighted)
    videos = [arguments.output_dir / f"{sequence.name}.mp4" for sequence in sequences]
    for strip, video in zip(strips, videos, strict=True):
        write_video(strip.sequence, strip.trackers, video, corruption)
    print(f"wrote {stem}.png, {stem}.pdf and {some(map(str, videos))}")


def _sequences(arguments: argparse.Namespace) -> list[Sequence]:
    """The sequences that `--sequence` names.

    The parser also gives that flag any result folders that follow it. They are moved to `arguments.results_dir`.
    """
    benchmark = BENCHMARKS.named(arguments.dataset_name)
    folders = benchmark.folders(open_data(arguments.data_dir, arguments.dataset_name))
    names: list[str] = []
    for word in arguments.sequence:
        if names and word not in folders and Path(word).is_dir():
            arguments.results_dir = [*arguments.results_dir, Path(word)]
        else:
            names.append(sequence_named(word, list(folders)))
    return [benchmark.open(folders[name]) for name in dict.fromkeys(names)]


def _strip(arguments: argparse.Namespace, sequence: Sequence) -> Strip:
    truth = GroundTruth(arguments.dataset_name, {sequence.name: sequence.labels}, {})
    titles = tracker_titles(arguments.results_dir, truth.dataset, flags.names_of(arguments))
    trackers = {
        title: load_results(folder, truth, arguments.prefix).boxes[sequence.name] for folder, title in titles.items()
    }
    if arguments.differ is None:
        return Strip(sequence, trackers, arguments.frames)
    pair = arguments.differ or list(trackers)[:2]
    if len(pair) != 2:
        raise PuraError("--differ compares two trackers; give two result folders, and name two or none")
    for title in pair:
        if title not in trackers:
            raise unknown("tracker", title, trackers)
    return Strip(sequence, trackers, most_different_frames(sequence, trackers[pair[0]], trackers[pair[1]]))


def _show_maps(arguments: argparse.Namespace, sequence: Sequence) -> None:
    if arguments.results_dir:
        raise PuraError("--maps tracks the sequence itself; in place of result folders, give --config and --tta")
    refuse_flags({name: getattr(arguments, name) for name in _FLAGS_OF_RESULTS}, "--maps; leave it out")

    from pura.evaluation.map_figure import write_maps
    from pura.tracker.own import OwnTracker
    from pura.tracker.tracker import Tracker
    from pura.tta.syntax import parse_method

    adapted = OwnTracker(TrackerChoice.of(arguments).params())
    specs = {"no adaptation": adapted.with_method(parse_method("none"))}
    if adapted.params.method.method != "none":
        specs[adapted.params.method.method] = adapted
    trackers = {name: Tracker(spec.build(arguments.device, arguments.seed).take()) for name, spec in specs.items()}
    stem = arguments.output_dir / f"{sequence.name}_maps"
    write_maps(sequence, trackers, stem, arguments.frames, flags.corruption_of(arguments))
    print(f"wrote {stem}.png and {stem}.pdf")
