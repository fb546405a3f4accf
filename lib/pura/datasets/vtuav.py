"""VTUAV (Zhang et al., 2022)."""

import math
import re
from dataclasses import replace

from pura.data.layouts import Labels, Layout
from pura.data.tree import Entry, children, image_names
from pura.datasets.benchmark import Benchmark, Split
from pura.datasets.matlab import read_attributes
from pura.datasets.rules import MPR, MSR, Rule

_TERM = re.compile(r"\btest_([sl]t)")
_ATTRIBUTES = ("TB", "CM", "EI", "DEF", "PO", "FO", "SV", "TC", "FM", "BC", "OV", "LR", "TVS")
# The frame of the first label, counted from 0, where that is not the first frame. The figures are its authors'.
_LATE = """bike_001:3 bus_026:69 bus_030:89 cable_001:138 car_001:8 car_007:7 car_008:35 car_016:155 car_025:9
car_028:15 car_031:50 car_044:4 car_052:93 car_053:47 car_054:22 car_064:54 car_065:54 car_067:107 car_070:1481
car_092:67 car_102:83 car_110:77 car_114:166 car_117:25 car_133:97 elebike_001:45 elebike_003:17 elebike_011:131
elebike_022:84 elebike_024:20 pedestrian_013:1283 pedestrian_014:52 pedestrian_062:50 pedestrian_079:51
pedestrian_095:111 pedestrian_097:64 pedestrian_098:21 pedestrian_130:179 pedestrian_161:170 pedestrian_187:17
pedestrian_222:51 pedestrian_224:3710 pedestrian_232:126 tricycle_002:260 tricycle_006:54 truck_007:27 truck_009:95"""
_LATE_STARTS = {name: int(start) for name, start in (entry.split(":") for entry in _LATE.split())}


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
            folder
            for folder, term in zip(found, terms, strict=True)
            if split == "train" or not term or term[1] == self.term
        ]

    def labels(self, folder: Entry) -> Labels:
        """A known late start counts if the images reach that far, which they do not in a copy that is cut to fit."""
        labels = super().labels(folder)
        start = _LATE_STARTS.get(folder.name.lower())
        entries = children(folder)
        if start is None or "label_offset.txt" in entries:
            return labels
        images = max((len(image_names(stream)) for stream in self.streams(folder)), default=math.inf)
        return replace(labels, frames=labels.frames + start) if labels.frames[-1] + start < images else labels

    def attributes(self, names: list[str], own: dict[str, Entry]) -> dict[str, set[str]]:
        path = own.get(f"attrmat_{self.term}.mat")
        return read_attributes(path, "SequencesName", _ATTRIBUTES, names) if path else {}


class VtuavLongTerm(Vtuav):
    title = "VTUAV_LT"
    term = "lt"
