"""LasHeR (Li et al., 2021)."""

import numpy as np

from pura.data.layouts import Labels, Layout
from pura.data.tables import read_boxes, read_names
from pura.data.tree import Entry, children
from pura.datasets.benchmark import Benchmark, Split
from pura.datasets.packaged import flagged, rgbt_files
from pura.datasets.rules import PR, SR, Measure, Rule

_SIZES = {"train": 979, "test": 245}


class Lasher(Benchmark):
    title = "LasHeR"
    layout = Layout(("visible", "infrared"), ("init.txt",), other_labels=("visible.txt",))
    rule = Rule(
        (PR, Measure("normalized_precision", "NPR", 0.5, 50, read_at=0.2), SR),
        first_row_from_label=True,
        repeats_over_empty_rows=True,
        blank_labels_are_precise=True,
        drops_zero_curves=True,
    )
    toolkit_file = "tracking_results/{tracker}_tracking_result/{sequence}.txt"
    packaged = "LasHeR/lashertest.txt", "LasHeR/lasher_gt"

    def test_list(self, root: Entry, count: int, split: Split) -> set[str]:
        # It also comes as one flat folder of both splits, with or without its lists.
        return super().test_list(root, count, split) or set(self.official_names() if count > _SIZES[split] else ())

    def packaged_labels(self, folder: Entry, name: str) -> Labels:
        boxes = read_boxes(folder / f"{name}.txt")
        return Labels(boxes[None], np.arange(len(boxes)))

    def attributes(self, names: list[str], own: dict[str, Entry]) -> dict[str, set[str]]:
        entries = children(rgbt_files() / "LasHeR") | own
        order = " ".join(read_names(entries["attributes_order.txt"])).replace(",", " ").split()
        files = children(entries["attriseqstxt"])
        having = {name: flagged(files[key], order) for name in names if (key := f"{name.lower()}.txt") in files}
        return {attribute: {name for name in having if attribute in having[name]} for attribute in order}
