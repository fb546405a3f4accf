"""What a benchmark's file says about it."""

import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import numpy as np

from pura.datasets.layouts import Labels, Layout
from pura.datasets.packaged import rgbt_files
from pura.datasets.rules import Rule
from pura.datasets.sequence import Sequence, open_sequence
from pura.errors import PuraError
from pura.media.tables import read_names
from pura.media.tree import Entry, children, visible_entries

Split = Literal["train", "test"]
SPLIT_LISTS = {"testingsetlist.txt", "testing_set.txt"}
_OUTLINED_ROWS = 25
_DEPTH = 4  # of the folders that are searched for sequences
_ENDING = r"(ing)?([-_ ]?((sub)?set|data|images|part|[sl]t|\d+))*"
_OTHER_SPLIT = {"test": re.compile(f"train{_ENDING}"), "train": re.compile(f"(test|val|valid|validation){_ENDING}")}
_ATTRIBUTE_NAMES = """NO no occlusion; PO partial occlusion; HO heavy occlusion; TO total occlusion; FO full occlusion;
OCC occlusion; OV out of view; LI low illumination; HI high illumination; AIV abrupt illumination variation;
EI extreme illumination; LR low resolution; DEF deformation; BC background clutter; SA similar appearance;
TC thermal crossover; MB motion blur; CM camera motion; FL frame lost; FM fast motion; SV scale variation;
LSV large scale variation; ARC aspect ratio change; SO small object; TB target blur; TVS thermal-visible separation"""


class Benchmark:
    """Where a data set keeps its sequences, and how its toolkit scores results."""

    title: str
    key: str | None = None  # in `--dataset_name`, if not its title
    layout: Layout
    rule: Rule
    toolkit_file = "BBresults/{tracker}_{sequence}.txt"  # where the toolkit looks for a result
    toolkit_corners = False
    toolkit_separator = " "
    toolkit_times: str | None = None  # the file of times that it wants beside each result
    toolkit_is_vot = False  # whether the first row is a code, and the confidences have a file
    submits_zip = False  # whether a server takes its results
    attribute_names = dict(entry.strip().split(" ", 1) for entry in _ATTRIBUTE_NAMES.split(";"))
    has_training_split = False
    packaged: tuple[str, str] | None = None  # in the rgbt package: the list of test sequences, and their labels

    @property
    def name(self) -> str:
        return (self.key or self.title).lower()

    def folders(self, root: Entry, split: Split = "test") -> dict[str, Entry]:
        """The sequences by name."""
        by_name: dict[str, Entry] = {}
        for folder in self.find(root, split):
            if folder.name in by_name:
                raise PuraError(f"{folder} and {by_name[folder.name]} share a name; point --data_dir at one data set")
            by_name[folder.name] = folder
        if not by_name:
            raise PuraError(
                f"{root}: no {self.name} {split} sequences (folders with {self.expected()}); check --data_dir"
            )
        return by_name

    def expected(self) -> str:
        return f"{self.layout.folders[0]}/, {self.layout.folders[1]}/ and {self.layout.labels[0]}"

    def find(self, root: Entry, split: Split) -> list[Entry]:
        return split_folders(root, self.is_sequence, split)

    def is_sequence(self, folder: Entry) -> bool:
        """Labels alone, or frames alone, make a sequence."""
        return bool(children(folder).keys() >= set(self.layout.folders) or self.layout.label_files(folder))

    def labels(self, folder: Entry) -> Labels:
        return self.layout.read_labels(folder)

    def open(self, folder: Entry, allow_single_modality: bool = False) -> Sequence:
        return open_sequence(folder, self.layout, allow_single_modality, self.labels)

    def label_files(self, folder: Entry) -> list[Entry]:
        return self.layout.label_files(folder)

    def streams(self, folder: Entry) -> list[Entry]:
        """The folders of images, or the videos, that it has."""
        entries = children(folder)
        return [entries[name] for name in self.layout.folders if name in entries]

    def holds_training_frames(self, folder: Entry) -> bool:
        """Training needs labels and one modality."""
        return bool(self.streams(folder) and self.label_files(folder))

    def official_names(self) -> list[str]:
        return _packaged_names(self.packaged[0]) if self.packaged else []

    def result_names(self, name: str) -> list[str]:
        """The names under which other harnesses write a sequence's result."""
        return [name]

    def packaged_labels(self, folder: Entry, name: str) -> Labels:
        return self.labels(folder / name)

    def is_official(self, folder: Entry, labels: Labels) -> bool:
        """Whether this is one of its test sequences, under whatever name, and not just named like one."""
        if self.packaged is None:
            return False
        if folder.name not in self.official_names():
            return _outline(labels.boxes[0]) in _official_outlines(self)
        official = self.packaged_labels(rgbt_files() / self.packaged[1], folder.name).boxes
        # Copies differ in which modality's labels they keep, and by a row.
        return (
            abs(official.shape[1] - labels.boxes.shape[1]) <= 1
            and np.abs(official[0, 0] - labels.boxes[0, 0]).max() < 20
        )

    def attributes(self, names: list[str], own: dict[str, Entry]) -> dict[str, set[str]]:
        """The sequences that have each attribute. `own` is the data folder's entries, which may hold the toolkit's."""
        return {}


def names_other_split(name: str, split: Split) -> bool:
    """Whether a folder's name says that it holds another split, as `val2017` and `test_ST_part1` do for training."""
    return bool(_OTHER_SPLIT[split].fullmatch(name.lower()))


def split_folders(root: Entry, is_sequence: Callable[[Entry], object], split: Split) -> list[Entry]:
    """Sequence folders at or under `root`, without those that a folder's name or a list puts in the other split."""
    found = _split_folders(root, is_sequence, split, _DEPTH)
    if split == "train" and isinstance(root, Path):  # it may be one of a data set's classes, or one sequence
        tested = {name for above in list(root.parents)[:2] for name in _listed_above(above)}
        found = in_split(found, tested, split)
    return found


def _split_folders(folder: Entry, is_sequence: Callable[[Entry], object], split: Split, depth: int) -> list[Entry]:
    if is_sequence(folder):
        return [folder]
    found = []
    entries = sorted(visible_entries(folder), key=lambda entry: entry.name) if depth else []
    for entry in entries:
        if not entry.is_dir():
            continue
        is_numbered = any(map(str.isdigit, entry.name))  # VTUAV has a sequence of a train, named train_001
        if not names_other_split(entry.name, split) or (is_numbered and is_sequence(entry)):
            found += _split_folders(entry, is_sequence, split, depth - 1)
    tested = {name for entry in entries if entry.name.lower() in SPLIT_LISTS for name in read_names(entry)}
    return in_split(found, tested, split)


def _listed_above(folder: Path) -> list[str]:
    """The test sequences that a folder above the data lists. It is not searched, since it may be closed to the user."""
    paths = (folder / name for name in ("testing_set.txt", "testingsetList.txt"))
    return [name for path in paths if path.is_file() for name in read_names(path)]


def in_split(found: list[Entry], tested: set[str], split: Split) -> list[Entry]:
    """The folders of one split, given the names of the test sequences."""
    if not any(folder.name in tested for folder in found):
        return found
    return [folder for folder in found if (folder.name in tested) == (split == "test")]


def _outline(boxes: np.ndarray) -> bytes:
    return np.nan_to_num(boxes[:_OUTLINED_ROWS]).round().astype(np.int64).tobytes()


@functools.cache
def _official_outlines(benchmark: Benchmark) -> set[bytes]:
    assert benchmark.packaged is not None
    folder = rgbt_files() / benchmark.packaged[1]
    return {
        _outline(boxes)
        for name in benchmark.official_names()
        for boxes in benchmark.packaged_labels(folder, name).boxes
    }


@functools.cache
def _packaged_names(listing: str) -> list[str]:
    return read_names(rgbt_files() / listing)
