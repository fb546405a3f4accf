"""A benchmark's labels and attributes, from a data folder or from the `rgbt` package."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pura.data.layouts import Labels, benchmark_folders, layout_named, read_labels, rgbt_files
from pura.data.locate import open_data
from pura.data.tables import read_boxes, read_names, read_numbers
from pura.data.tree import Entry, children
from pura.errors import PuraError
from pura.evaluation.rules import Rule, rule_named

# Under the package's gt_file/: the list of test sequences, and the folder of their labels.
_PACKAGED = {
    "gtot": ("GTOT/SequencesName.txt", "GTOT/groundtruth"),
    "rgbt210": ("RGBT210/SequencesName.txt", "RGBT210/groundtruth"),
    "rgbt234": ("RGBT234/attr_txt/SequencesName.txt", "RGBT234/rgbt234_gt"),
    "lasher": ("LasHeR/lashertest.txt", "LasHeR/lasher_gt"),
}
_RGBT234_ATTRIBUTES = ("NO", "PO", "HO", "LI", "LR", "TC", "DEF", "FM", "SV", "MB", "CM", "BC")


@dataclass(frozen=True)
class Truth:
    dataset: str
    labels: dict[str, Labels]
    attributes: dict[str, np.ndarray]  # for each, which of the sequences have it
    mixture: str | None = None  # the title, where sequences of several benchmarks are scored by this one's rule

    @property
    def title(self) -> str:
        return self.mixture or self.rule.title

    @property
    def rule(self) -> Rule:
        return rule_named(self.dataset)

    @property
    def notes(self) -> list[str]:
        if self.mixture:
            return [f"Not a benchmark's score: all sequences are scored together by {self.rule.title}'s rule."]
        official, title = set(official_names(self.dataset)), self.rule.title
        shared = len(official & self.labels.keys())
        notes = [self.rule.caveat] if self.rule.caveat else []
        if official and official != self.labels.keys():
            others = f", and {len(self.labels) - shared} others" if shared < len(self.labels) else ""
            notes.append(f"Not the benchmark's score: this is {shared} of {title}'s {len(official)} sequences{others}.")
        return notes


def official_names(dataset: str) -> list[str]:
    return read_names(rgbt_files() / _PACKAGED[dataset][0]) if dataset in _PACKAGED else []


def load_truth(dataset: str, data_dir: str | Path | None = None) -> Truth:
    dataset = dataset.lower()
    layout = layout_named(dataset)
    if data_dir is not None or dataset not in _PACKAGED:
        return truth_in(open_data(data_dir, dataset), dataset)
    folder = rgbt_files() / _PACKAGED[dataset][1]
    labels = {
        name: _plain_labels(folder / f"{name}.txt") if dataset == "lasher" else read_labels(folder / name, layout)
        for name in official_names(dataset)
    }
    return Truth(dataset, labels, _attributes(dataset, list(labels), {}))


def truth_in(root: Entry, dataset: str) -> Truth:
    layout = layout_named(dataset)
    labels = {name: read_labels(folder, layout) for name, folder in benchmark_folders(root, dataset).items()}
    return Truth(dataset, labels, _attributes(dataset, list(labels), children(root)))


def _plain_labels(path: Entry) -> Labels:
    boxes = read_boxes(path)
    return Labels(boxes[None], np.arange(len(boxes)))


def _attributes(dataset: str, names: list[str], own: dict[str, Entry]) -> dict[str, np.ndarray]:
    """From the data folder's `own` entries where it has the toolkit's files, else from the package."""
    members: dict[str, set[str]] = {}
    if dataset == "lasher":
        members = _flags_by_sequence(children(rgbt_files() / "LasHeR") | own, names)
    elif dataset in ("rgbt210", "rgbt234"):
        members = _flags_by_attribute(own.get("attr_txt", rgbt_files() / dataset.upper() / "attr_txt"))
    flags = {attribute: np.array([name in having for name in names]) for attribute, having in members.items()}
    return {attribute: chosen for attribute, chosen in flags.items() if chosen.any()}


def _flags_by_attribute(folder: Entry) -> dict[str, set[str]]:
    files = children(folder)
    order = read_names(files["sequencesname.txt"]) if "sequencesname.txt" in files else official_names("rgbt234")
    paths = {name: files.get(f"{name.replace('SV', 'SC').lower()}.txt") for name in _RGBT234_ATTRIBUTES}
    return {attribute: _flagged(path, order) for attribute, path in paths.items() if path is not None}


def _flags_by_sequence(entries: dict[str, Entry], names: list[str]) -> dict[str, set[str]]:
    order = " ".join(read_names(entries["attributes_order.txt"])).replace(",", " ").split()
    files = children(entries["attriseqstxt"])
    having = {name: _flagged(files[key], order) for name in names if (key := f"{name.lower()}.txt") in files}
    return {attribute: {name for name in having if attribute in having[name]} for attribute in order}


def _flagged(path: Entry, order: list[str]) -> set[str]:
    flags = read_numbers(path)
    if len(flags) != len(order):
        raise PuraError(f"{path}: {len(flags)} flags where {len(order)} belong; copy it from the toolkit again")
    return {name for name, flag in zip(order, flags, strict=True) if flag}
