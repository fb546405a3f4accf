"""LasHeR (Li et al., 2021)."""

import numpy as np

from pura.datasets.benchmark import Benchmark, Split, in_split
from pura.datasets.layouts import Labels, Layout
from pura.datasets.packaged import flagged, rgbt_files
from pura.datasets.rules import LASOT_RULE
from pura.media.tables import read_boxes, read_names
from pura.media.tree import Entry, children


class Lasher(Benchmark):
    title = "LasHeR"
    layout = Layout(("visible", "infrared"), ("init.txt",), other_labels=("visible.txt",))
    rule = LASOT_RULE
    toolkit_file = "tracking_results/{tracker}_tracking_result/{sequence}.txt"
    has_training_split = True
    attribute_names = Benchmark.attribute_names | {"HO": "hyaline occlusion"}
    packaged = "LasHeR/lashertest.txt", "LasHeR/lasher_gt"

    def find(self, root: Entry, split: Split) -> list[Entry]:
        # It also comes as one flat folder of both splits, without its lists. Others' data may share a name or two.
        found = super().find(root, split)
        tested = set(self.official_names())
        is_lasher = 2 * sum(folder.name in tested for folder in found) > len(tested)
        return in_split(found, tested, split) if is_lasher and len(found) > len(tested) else found

    def packaged_labels(self, folder: Entry, name: str) -> Labels:
        boxes = read_boxes(folder / f"{name}.txt")
        return Labels(boxes[None], np.arange(len(boxes)))

    def attributes(self, names: list[str], own: dict[str, Entry]) -> dict[str, set[str]]:
        entries = children(rgbt_files() / "LasHeR") | own
        order = " ".join(read_names(entries["attributes_order.txt"])).replace(",", " ").split()
        files = children(entries["attriseqstxt"])
        file_names = {name: f"{name.lower()}.txt" for name in names}
        having = {name: flagged(files[file], order) for name, file in file_names.items() if file in files}
        return {attribute: {name for name in having if attribute in having[name]} for attribute in order}
