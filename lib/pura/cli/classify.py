"""`pura classify`"""

import argparse
import itertools
from pathlib import Path

from pura.cli import flags, tracker_flags
from pura.cli.common import at_least

_GROUPS = {
    "published": "none bn pl tent lame cotta note ttac petal rotta tribe",
    "ablation": "none rotta robust_bn balanced_bn tribe_plain_bn_no_anchor tribe_no_anchor tribe_plain_bn "
    "tribe_mean_teacher tribe",
    "all": "none bn pl tent eta eata cotta petal lame note ttac rotta pura robust_bn balanced_bn "
    "tribe_plain_bn_no_anchor tribe_no_anchor tribe_plain_bn tribe_mean_teacher tribe",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", required=True, help="wrn_28_10, resnext29, resnet20 to 110, or a timm model")
    parser.add_argument("--checkpoint", type=Path, help="default: timm's published weights")
    parser.add_argument("--data", type=Path, required=True, help="a CIFAR-C folder, an image folder, or an .npz")
    parser.add_argument(
        "--method",
        nargs="+",
        action="extend",
        help=f"each {tracker_flags.METHOD_SYNTAX}; or {', '.join(_GROUPS)} (default: tribe)",
    )
    parser.add_argument(
        "--imbalance",
        type=float,
        nargs="+",
        default=[100],
        metavar="IF",
        help="largest class over smallest (default: 100)",
    )
    protocols = parser.add_mutually_exclusive_group()
    protocols.add_argument(
        "--protocol",
        nargs="+",
        type=str.upper,
        choices=["F", "V"],
        default=["F"],
        help="in V, other classes are large in each domain",
    )
    protocols.add_argument("--varying", action="store_true", help="the same as --protocol V")
    parser.add_argument(
        "--subset", type=Path, metavar="FILE", help="use only these image files, one class/image a line"
    )
    parser.add_argument("--domains", nargs="+", help="corruptions in their order, or clean (default: all)")
    parser.add_argument(
        "--severity", type=int, choices=range(1, 6), help="of corrupted files (default: 5, or the only one)"
    )
    parser.add_argument("--batch_size", type=at_least(1), default=64)
    parser.add_argument("--image_size", type=at_least(8), help="for image files, up to 2048 (default: the model's)")
    parser.add_argument("--clean_data", type=Path, help="source images for eata, ttac and petal")
    parser.add_argument("--seed", "--seeds", type=flags.seed, nargs="+", default=[425], help="default: 425")
    tracker_flags.add_device(parser)
    parser.add_argument("--results_dir", type=Path, default=Path("output/classify"), help="default: %(default)s")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the errors, as fractions")


def run(arguments: argparse.Namespace) -> None:
    from pura.classification.grid import Grid
    from pura.classification.images import CLEAN, open_images
    from pura.classification.networks import count_classes, input_side, load_classifier
    from pura.classification.summary import StreamSetting
    from pura.devices import choose_device
    from pura.tta.syntax import parse_methods

    typed: list[str] = []
    for word in arguments.method or ["tribe"]:
        group = _GROUPS.get(word.lower())
        typed += group.split() if group else [word]
    methods = parse_methods(typed)
    side = arguments.image_size or input_side(arguments.model)
    protocols = ["V"] if arguments.varying else arguments.protocol
    network = load_classifier(arguments.model, arguments.checkpoint).to(choose_device(arguments.device))
    classes = count_classes(network, input_side(arguments.model))
    clean = open_images(arguments.clean_data, [CLEAN], side, classes=classes) if arguments.clean_data else None
    settings = [StreamSetting(*values) for values in itertools.product(protocols, arguments.imbalance, arguments.seed)]
    grid = Grid(
        arguments.model,
        network,
        lambda seed: open_images(
            arguments.data, arguments.domains, side, seed, arguments.severity, arguments.subset, classes
        ),
        clean,
        methods,
        settings,
        arguments.batch_size,
        capped=arguments.subset is not None,
    )
    print(grid.run(arguments.results_dir, arguments.json))
