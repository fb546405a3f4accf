"""OTB (Wu, Lim and Yang, 2015)."""

from dataclasses import replace

from pura.data.sequence import Sequence
from pura.data.tree import Entry
from pura.datasets.benchmark import Split
from pura.datasets.custom import target_of
from pura.datasets.public import Public
from pura.datasets.rules import PR, SR, Rule

_FIRST_IMAGE = {"david": 300}
_LABELLED_IN_PART = ("david", "diving", "football1", "freeman3", "freeman4")


class Otb(Public):
    title = "OTB"
    rule = Rule((PR, SR), first_row_from_label=True)

    def expected(self) -> str:
        return "img/ and groundtruth_rect.txt"

    def find(self, root: Entry, split: Split) -> list[Entry]:
        """Human4 numbers its label files, though only one of them has rows."""
        targets = [target_of(one) for one in super().find(root, split)]
        homes = [str(one.folder) for one in targets]
        return [replace(one, name=one.folder.name) if homes.count(str(one.folder)) == 1 else one for one in targets]

    def open(self, folder: Entry, allow_single_modality: bool = False) -> Sequence:
        name = folder.name.lower()
        if name not in _LABELLED_IN_PART:
            return super().open(folder)
        return self.open_part(folder, _FIRST_IMAGE.get(name, 1))
