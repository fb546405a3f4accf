"""UAV123 (Mueller, Smith and Ghanem, 2016). Several sequences are parts of one folder of frames."""

import re

from pura.datasets.benchmark import Split
from pura.datasets.custom import LabelledFolder, target_of
from pura.datasets.layouts import find_folders
from pura.datasets.public import Public
from pura.datasets.rules import PR, SR, Rule
from pura.datasets.sequence import Sequence
from pura.errors import PuraError
from pura.files import read_text
from pura.media.tables import MAX_TABLE_BYTES, read_boxes
from pura.media.tree import Entry, children

_PART = re.compile(r"(.+)_(\d+)")
# Every other part begins on its forerunner's last frame.
_AFTER_A_GAP = {"bird1_2": 775, "bird1_3": 1573, "uav1_3": 2473}


class Uav123(Public):
    title = "UAV123"
    rule = Rule(
        (PR, SR),
        first_row_from_label=True,
        repeats_over_empty_rows=True,
        blank_labels_are_precise=True,
        note="Scored as pytracking does: a frame without a label is precise, and no success.",
    )

    def expected(self) -> str:
        return "anno/UAV123/ and data_seq/UAV123/"

    def find(self, root: Entry, split: Split) -> list[Entry]:
        targets: list[Entry] = []
        for home in find_folders(root, lambda folder: "anno" in children(folder), depth=2):
            labels, frames = (_inside(home, name) for name in ("anno", "data_seq"))
            for key, file in sorted(labels.items()):
                if key.endswith(".txt"):
                    part = _PART.fullmatch(key[:-4])
                    images = frames.get(key[:-4]) or frames.get(part[1] if part else "")
                    targets.append(LabelledFolder(home, file.name[:-4], file, (images, None)))
        return targets

    def open(self, folder: Entry, allow_single_modality: bool = False) -> Sequence:
        target = target_of(folder)
        is_part = target.streams[0] is not None and target.streams[0].name.lower() != target.name.lower()
        return self.open_part(folder, _first_frame(target.folder, target.name.lower()) if is_part else 1)


def _inside(home: Entry, name: str) -> dict[str, Entry]:
    entries = children(children(home)[name]) if name in children(home) else {}
    return children(entries["uav123"]) if "uav123" in entries else entries


def _first_frame(home: Entry, name: str) -> int:
    if listing := children(home).get("configseqs.m"):
        entry = rf"'name'\s*,\s*'{re.escape(name)}'[^)]*?'startFrame'\s*,\s*(\d+)"
        if found := re.search(entry, read_text(listing, MAX_TABLE_BYTES), re.IGNORECASE):
            return int(found[1])
    whole, _, number = name.rpartition("_")
    if name in _AFTER_A_GAP or int(number) <= 1:
        return _AFTER_A_GAP.get(name, 1)
    before = f"{whole}_{int(number) - 1}"
    if (labels := _inside(home, "anno").get(f"{before}.txt")) is None:
        raise PuraError(
            f"{home}: nothing tells where {name} begins; add configSeqs.m, which comes with UAV123's download"
        )
    return _first_frame(home, before) + len(read_boxes(labels)) - 1
