"""OTB (Wu, Lim and Yang, 2015)."""

from collections import Counter
from dataclasses import replace

from pura.datasets.benchmark import Split
from pura.datasets.custom import target_of
from pura.datasets.layouts import Labels
from pura.datasets.public import Public
from pura.datasets.rules import PR, SR, Rule
from pura.datasets.sequence import Sequence
from pura.media.tree import Entry, children

_FIRST_IMAGE = {"david": 300}
_TIGER1_ROWS, _TIGER1_OMITTED = 354, 5
_LABELLED_IN_PART = ("david", "diving", "football1", "freeman3", "freeman4")
_NAMES = """basketball biker bird1 bird2 blurbody blurcar1 blurcar2 blurcar3 blurcar4 blurface blurowl board bolt bolt2
box boy car1 car2 car24 car4 cardark carscale clifbar coke couple coupon crossing crowds dancer dancer2 david david2
david3 deer diving dog dog1 doll dragonbaby dudek faceocc1 faceocc2 fish fleetface football football1 freeman1 freeman3
freeman4 girl girl2 gym human2 human3 human4 human5 human6 human7 human8 human9 ironman jogging jump jumping kitesurf
lemming liquor man matrix mhyang motorrolling mountainbike panda redteam rubik shaking singer1 singer2 skater skater2
skating1 skating2 skiing soccer subway surfer suv sylvester tiger1 tiger2 toy trans trellis twinnings vase walking
walking2 woman"""


class Otb(Public):
    title = "OTB"
    rule = Rule(
        (PR, SR),
        first_row_from_label=True,
        repeats_over_empty_rows=True,
        blank_labels_fail=True,
        note="Scored as pytracking does.",
    )

    def expected(self) -> str:
        return "img/ and groundtruth_rect.txt"

    def find(self, root: Entry, split: Split) -> list[Entry]:
        """Human4 numbers its label files, though only one of them has rows."""
        targets = [target_of(folder) for folder in super().find(root, split)]
        per_folder = Counter(str(target.folder) for target in targets)
        return [
            replace(target, name=target.folder.name) if per_folder[str(target.folder)] == 1 else target
            for target in targets
        ]

    def labels(self, folder: Entry) -> Labels:
        """Tiger1 starts at its sixth frame."""
        labels = super().labels(folder)
        if folder.name.lower() == "tiger1" and len(labels.frames) == _TIGER1_ROWS:
            return labels.rows(slice(_TIGER1_OMITTED, None))
        return labels

    def is_official(self, folder: Entry, labels: Labels) -> bool:
        has_its_labels = any(name.startswith("groundtruth_rect") for name in children(folder))
        return has_its_labels and folder.name.lower().partition(".")[0] in _NAMES.split()

    def result_names(self, name: str) -> list[str]:
        """Toolkits write the second target of Jogging as Jogging.2, Jogging_2 or Jogging-2."""
        numbered = "Human4.2" if name.lower() == "human4" else name
        return [name, numbered, numbered.replace(".", "_"), numbered.replace(".", "-")]

    def open(self, folder: Entry, allow_single_modality: bool = False) -> Sequence:
        name = folder.name.lower()
        if name not in _LABELLED_IN_PART:
            return super().open(folder)
        return self.open_part(folder, _FIRST_IMAGE.get(name, 1))
