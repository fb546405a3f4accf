"""What a benchmark's file says about it."""

import functools
import re
from collections.abc import Callable
from typing import Literal

import numpy as np

from pura.data.layouts import Labels, Layout, find_folders
from pura.data.sequence import Sequence, open_sequence
from pura.data.tables import read_names
from pura.data.tree import Entry, children
from pura.datasets.packaged import rgbt_files
from pura.datasets.rules import Rule
from pura.errors import PuraError

Split = Literal["train", "test"]
_SPLIT_FOLDERS = {
    "train": re.compile(r"train(ingset|_[sl]t(_\d+)?)?").fullmatch,
    "test": re.compile(r"test(ingset|_[sl]t(_\d+)?)?").fullmatch,
}


class Benchmark:
    title: str
    layout: Layout
    rule: Rule
    toolkit_file = "BBresults/{tracker}_{sequence}.txt"  # where the toolkit looks for a result
    toolkit_corners = False
    has_training_split = False
    packaged: tuple[str, str] | None = None  # in the rgbt package: the list of test sequences, and their labels

    @property
    def name(self) -> str:
        return self.title.lower()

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
        return open_sequence(folder, self.layout, allow_single_modality)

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

    def packaged_labels(self, folder: Entry, name: str) -> Labels:
        return self.labels(folder / name)

    def is_official(self, name: str, labels: Labels) -> bool:
        """Whether this is one of its test sequences, and not just named like one."""
        if self.packaged is None or name not in self.official_names():
            return False
        official = self.packaged_labels(rgbt_files() / self.packaged[1], name).boxes
        # Copies differ in which modality's labels they keep, and by a row.
        return (
            abs(official.shape[1] - labels.boxes.shape[1]) <= 1
            and np.abs(official[0, 0] - labels.boxes[0, 0]).max() < 20
        )

    def attributes(self, names: list[str], own: dict[str, Entry]) -> dict[str, set[str]]:
        """The sequences that have each attribute. `own` is the data folder's entries, which may hold the toolkit's."""
        return {}


def split_folders(root: Entry, is_sequence: Callable[[Entry], object], split: Split) -> list[Entry]:
    """Sequence folders at or under `root`, without those that a folder's name or a list puts in the other split."""
    found = list(find_folders(root, is_sequence, _SPLIT_FOLDERS["test" if split == "train" else "train"]))
    for name, listing in children(root).items():
        if name in ("testingsetlist.txt", "testing_set.txt"):
            return in_split(found, set(read_names(listing)), split)
    return found


def in_split(found: list[Entry], tested: set[str], split: Split) -> list[Entry]:
    if not any(folder.name in tested for folder in found):
        return found
    return [folder for folder in found if (folder.name in tested) == (split == "test")]


@functools.cache
def _packaged_names(listing: str) -> list[str]:
    return read_names(rgbt_files() / listing)
