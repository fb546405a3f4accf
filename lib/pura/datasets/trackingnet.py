"""TrackingNet (Müller et al., 2018). Its server scores the test set, whose sequences have one label each."""

from pura.data.layouts import find_folders
from pura.data.tree import Entry, children
from pura.datasets.benchmark import Split
from pura.datasets.custom import Target
from pura.datasets.public import Public
from pura.datasets.rules import NPR, PR, SR, Rule


class TrackingNet(Public):
    title = "TrackingNet"
    rule = Rule((PR, NPR, SR), first_row_from_label=True, caveat="Only TrackingNet's server gives its official scores.")
    submits_zip = has_training_split = True

    def expected(self) -> str:
        return "anno/ and frames/; unpack zips/ into frames/"

    def find(self, root: Entry, split: Split) -> list[Entry]:
        targets: list[Entry] = []
        other_split = "train" if split == "test" else "test"
        for chunk in find_folders(
            root, lambda folder: "anno" in children(folder), lambda name: name.startswith(other_split), 2
        ):
            entries = children(chunk)
            frames = {entry.name: entry for entry in entries["frames"].iterdir()} if "frames" in entries else {}
            # Its names are YouTube's ids, which may differ in case alone.
            files = sorted(
                (one for one in entries["anno"].iterdir() if one.name.endswith(".txt")), key=lambda one: one.name
            )
            targets += [
                Target(chunk, one.name[:-4], one, (frames.get(one.name[:-4]), None))
                for one in files
                if one.name[0] != "."
            ]
        return targets
