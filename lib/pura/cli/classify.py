"""`pura classify`"""

import argparse
from pathlib import Path

from pura.cli import flags
from pura.cli.common import at_least
from pura.files import one_writer, write_json

_ALL = ["none", "bn", "pl", "tent", "eta", "eata", "cotta", "lame", "note", "rotta", "pura"]
_ALL += ["balanced_bn", "tribe_no_anchor", "tribe"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", required=True, help="resnet20, 32, 44, 56 or 110 for CIFAR, or a timm model")
    parser.add_argument("--checkpoint", type=Path, help="default: timm's published weights")
    parser.add_argument("--data", type=Path, required=True, help="a CIFAR-C folder, an image folder, or an .npz")
    parser.add_argument(
        "--method", nargs="+", action="extend", help=f"each {flags.METHOD_SYNTAX}; or all (default: tribe)"
    )
    parser.add_argument(
        "--imbalance", type=float, default=100, metavar="IF", help="largest class over smallest (default: 100)"
    )
    parser.add_argument("--varying", action="store_true", help="other classes are large in each domain (GLI-TTA-V)")
    parser.add_argument("--domains", nargs="+", help="corruptions in their order, or clean (default: all)")
    parser.add_argument("--severity", type=int, choices=range(1, 6), default=5, help="of corrupted files (default: 5)")
    parser.add_argument("--batch_size", type=at_least(1), default=64)
    parser.add_argument("--image_size", type=at_least(8), help="for image files, up to 2048 (default: the model's)")
    parser.add_argument("--clean_data", type=Path, help="uncorrupted images for eata, if --data has none")
    parser.add_argument("--seed", type=flags.seed, default=425)
    parser.add_argument("--device", help="cpu, cuda or cuda:N (default: a GPU if there is one)")
    parser.add_argument("--results_dir", type=Path, default=Path("output/classify"), help="default: %(default)s")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the errors, as fractions")


def run(arguments: argparse.Namespace) -> None:
    from pura.classification.images import CLEAN, open_images
    from pura.classification.networks import input_side, load_classifier
    from pura.classification.report import Report
    from pura.classification.runner import Experiment
    from pura.classification.streams import Stream
    from pura.devices import choose_device
    from pura.tta.spec import parse_method

    typed = [name for word in arguments.method or ["tribe"] for name in (_ALL if word.lower() == "all" else [word])]
    methods = [parse_method(name) for name in dict.fromkeys(typed)]
    side, seed = arguments.image_size or input_side(arguments.model), arguments.seed
    images = open_images(arguments.data, arguments.domains, side, seed, arguments.severity)
    clean = open_images(arguments.clean_data, [CLEAN], side) if arguments.clean_data else None
    stream = Stream(
        images.labels, len(images.domains), arguments.imbalance, arguments.varying, arguments.batch_size, seed
    )
    network = load_classifier(arguments.model, arguments.checkpoint).to(choose_device(arguments.device))
    title = f"{arguments.model} on GLI-TTA-{'V' if arguments.varying else 'F'}, imbalance {arguments.imbalance:g}"
    report = Report(title, [images.note], list(images.domains), stream, {})
    with one_writer(arguments.results_dir):
        for label, outcome in Experiment(network, images, stream, seed, clean).run_all(methods, arguments.results_dir):
            report.outcomes[label] = outcome
            if arguments.json:
                write_json(arguments.json, report.as_json())
        print(f"{report.table().text()}\nreport in {report.write(arguments.results_dir)}")
