"""VTUAV (Zhang et al., 2022)."""

import re

from pura.data.layouts import Layout
from pura.data.tree import Entry
from pura.datasets.benchmark import Benchmark, Split
from pura.datasets.matlab import read_attributes
from pura.datasets.rules import MPR, MSR, Rule

_TERM = re.compile(r"\btest_([sl]t)")
_ATTRIBUTES = ("TB", "CM", "EI", "DEF", "PO", "FO", "SV", "TC", "FM", "BC", "OV", "LR", "TVS")


class Vtuav(Benchmark):
    title = "VTUAV"
    layout = Layout(("rgb", "ir"), ("rgb.txt", "ir.txt"), label_step=10)
    rule = Rule((MPR, MSR))
    has_training_split = True
    term = "st"

    def find(self, root: Entry, split: Split) -> list[Entry]:
        """The short-term and long-term test sets are scored apart. Sequences outside their folders belong to either."""
        found = super().find(root, split)
        terms = [_TERM.search(str(folder).removeprefix(str(root)).lower()) for folder in found]
        return [
            one for one, term in zip(found, terms, strict=True) if split == "train" or not term or term[1] == self.term
        ]

    def attributes(self, names: list[str], own: dict[str, Entry]) -> dict[str, set[str]]:
        path = own.get(f"attrmat_{self.term}.mat")
        return read_attributes(path, "SequencesName", _ATTRIBUTES, names) if path else {}


class VtuavLongTerm(Vtuav):
    title = "VTUAV_LT"
    term = "lt"
