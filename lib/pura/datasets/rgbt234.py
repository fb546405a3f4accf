"""RGBT234 (Li et al., 2019)."""

from pura.datasets.benchmark import Benchmark
from pura.datasets.layouts import Layout
from pura.datasets.packaged import flagged, rgbt_files
from pura.datasets.rules import MPR, MSR, Rule
from pura.media.tables import read_names
from pura.media.tree import Entry, children

_NAMES = "RGBT234/attr_txt/SequencesName.txt"
_ATTRIBUTES = ("NO", "PO", "HO", "LI", "LR", "TC", "DEF", "FM", "SV", "MB", "CM", "BC")


class Rgbt234(Benchmark):
    title = "RGBT234"
    layout = Layout(("visible", "infrared"), ("visible.txt", "infrared.txt"))
    rule = Rule((MPR, MSR), one_row_short=("orangeman1",))
    toolkit_corners = True
    packaged = _NAMES, "RGBT234/rgbt234_gt"

    def attributes(self, names: list[str], own: dict[str, Entry]) -> dict[str, set[str]]:
        files = children(own.get("attr_txt", rgbt_files() / self.title / "attr_txt"))
        order = read_names(files.get("sequencesname.txt", rgbt_files() / _NAMES))
        paths = {name: files.get(f"{name.replace('SV', 'SC').lower()}.txt") for name in _ATTRIBUTES}
        return {attribute: flagged(path, order) for attribute, path in paths.items() if path is not None}
