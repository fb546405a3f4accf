"""VTUAV (Zhang et al., 2022)."""

import re

from pura.data.layouts import Layout
from pura.data.tree import Entry
from pura.datasets.benchmark import Benchmark, Split
from pura.datasets.rules import MPR, MSR, Rule

_TERM = re.compile(r"\btest_([sl]t)")


class Vtuav(Benchmark):
    title = "VTUAV"
    layout = Layout(("rgb", "ir"), ("rgb.txt", "ir.txt"), label_step=10)
    rule = Rule((MPR, MSR), caveat="VTUAV is scored by RGBT234's rule on its labelled frames, not by its own toolkit.")
    has_training_split = True
    term = "st"

    def find(self, root: Entry, split: Split) -> list[Entry]:
        """The short-term and long-term test sets are scored apart. Sequences outside their folders belong to either."""
        found = super().find(root, split)
        terms = [_TERM.search(str(folder).removeprefix(str(root)).lower()) for folder in found]
        return [
            one for one, term in zip(found, terms, strict=True) if split == "train" or not term or term[1] == self.term
        ]


class VtuavLongTerm(Vtuav):
    title = "VTUAV_LT"
    term = "lt"
