"""TrackingNet (Müller et al., 2018). Its server scores the test set, whose sequences have one label each."""

from dataclasses import replace

from pura.datasets.benchmark import Split
from pura.datasets.custom import LabelledFolder
from pura.datasets.layouts import find_folders
from pura.datasets.public import Public
from pura.datasets.rules import NPR, PR, SR, Rule
from pura.media.tree import Entry, children


class TrackingNet(Public):
    title = "TrackingNet"
    rule = Rule(
        (
            replace(PR, steps=20, read_at=None, trapezoid=True),
            replace(NPR, steps=20, read_at=None, trapezoid=True, least_size=1e-12),
            replace(SR, strict=False, trapezoid=True),
        ),
        first_row_from_label=True,
        rounds_boxes=True,
        note="Scored as TrackingNet's devkit does: each measure is the area under its curve.",
    )
    submits_zip = has_training_split = True

    def expected(self) -> str:
        return "anno/ and frames/; unpack zips/ into frames/"

    def find(self, root: Entry, split: Split) -> list[Entry]:
        targets: list[Entry] = []
        other_split = "train" if split == "test" else "test"
        chunks = find_folders(
            root, lambda folder: "anno" in children(folder), lambda name: name.startswith(other_split), 2
        )
        for chunk in chunks:
            entries = children(chunk)
            frames = {entry.name: entry for entry in entries["frames"].iterdir()} if "frames" in entries else {}
            # Its names are YouTube's ids, which may differ in case alone.
            files = [file for file in entries["anno"].iterdir() if file.name.endswith(".txt")]
            files.sort(key=lambda file: file.name)
            targets += [
                LabelledFolder(chunk, file.name[:-4], file, (frames.get(file.name[:-4]), None))
                for file in files
                if file.name[0] != "."
            ]
        return targets
