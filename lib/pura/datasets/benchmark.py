"""What a benchmark's file says about it."""

from collections.abc import Callable
from typing import Literal

from pura.data.layouts import Labels, Layout, find_folders
from pura.data.sequence import Sequence, open_sequence
from pura.data.tables import read_names
from pura.data.tree import Entry, children
from pura.datasets.packaged import rgbt_files
from pura.datasets.rules import Rule
from pura.errors import PuraError

Split = Literal["train", "test"]
_SPLIT_FOLDERS = {
    "train": {"train", "trainingset", "train_st", "train_lt"},
    "test": {"test", "testingset", "test_st", "test_lt"},
}


class Benchmark:
    title: str
    layout: Layout
    rule: Rule
    toolkit_file = "BBresults/{tracker}_{sequence}.txt"  # where the toolkit looks for a result
    toolkit_corners = False
    packaged: tuple[str, str] | None = None  # in the rgbt package: the list of test sequences, and their labels

    @property
    def name(self) -> str:
        return self.title.lower()

    def folders(self, root: Entry, split: Split = "test") -> dict[str, Entry]:
        """The sequences by name."""
        by_name: dict[str, Entry] = {}
        for folder in self.split(root, self.is_sequence, split):
            if folder.name in by_name:
                raise PuraError(f"{folder} and {by_name[folder.name]} share a name; point --data_dir at one data set")
            by_name[folder.name] = folder
        if not by_name:
            raise PuraError(
                f"{root}: no {self.name} {split} sequences (folders with {self.expected}); check --data_dir"
            )
        return by_name

    @property
    def expected(self) -> str:
        return f"{self.layout.folders[0]}/, {self.layout.folders[1]}/ and {self.layout.labels[0]}"

    def is_sequence(self, folder: Entry) -> bool:
        """Labels alone, or frames alone, make a sequence."""
        return bool(children(folder).keys() >= set(self.layout.folders) or self.layout.label_files(folder))

    def split(self, root: Entry, is_sequence: Callable[[Entry], object], split: Split) -> list[Entry]:
        """Sequence folders at or under `root`, without those that belong to the other split."""
        found = list(find_folders(root, is_sequence, _SPLIT_FOLDERS["test" if split == "train" else "train"]))
        tested = self.test_list(root, len(found), split)
        if any(folder.name in tested for folder in found):
            return [folder for folder in found if (folder.name in tested) == (split == "test")]
        return found

    def test_list(self, root: Entry, count: int, split: Split) -> set[str]:
        """The test sequences, where `count` folders may hold both splits."""
        listing = children(root).get("testingsetlist.txt")
        return set(read_names(listing)) if listing is not None else set()

    def labels(self, folder: Entry) -> Labels:
        return self.layout.read_labels(folder)

    def open(self, folder: Entry, allow_single_modality: bool = False) -> Sequence:
        return open_sequence(folder, self.layout, allow_single_modality)

    def official_names(self) -> list[str]:
        return read_names(rgbt_files() / self.packaged[0]) if self.packaged else []

    def packaged_labels(self, folder: Entry, name: str) -> Labels:
        return self.labels(folder / name)

    def attributes(self, names: list[str], own: dict[str, Entry]) -> dict[str, set[str]]:
        """The sequences that have each attribute. `own` is the data folder's entries, which may hold the toolkit's."""
        return {}
