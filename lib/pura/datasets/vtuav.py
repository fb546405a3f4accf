"""VTUAV (Zhang et al., 2022)."""

import logging
import re
from dataclasses import replace

import numpy as np

from pura.datasets.benchmark import Benchmark, Split
from pura.datasets.layouts import Labels, Layout
from pura.datasets.matlab import read_attributes
from pura.datasets.rules import MPR, MSR, Rule
from pura.errors import PuraError
from pura.media.frame_names import frame_numbers
from pura.media.tree import Entry, children, image_names

log = logging.getLogger(__name__)
_TERM = re.compile(r"\btest[-_ ]([sl])t|\b([sl])(?:hort|ong)[-_ ]?term")
_ATTRIBUTES = ("TB", "CM", "EI", "DEF", "PO", "FO", "SV", "TC", "FM", "BC", "OV", "LR", "TVS")
# The frame of the first label, counted from 0, where that is not the first frame. The figures are its authors'.
_LATE = """bike_001:3 bus_026:69 bus_030:89 cable_001:138 car_001:8 car_007:7 car_008:35 car_016:155 car_025:9
car_028:15 car_031:50 car_044:4 car_052:93 car_053:47 car_054:22 car_064:54 car_065:54 car_067:107 car_070:1481
car_092:67 car_102:83 car_110:77 car_114:166 car_117:25 car_133:97 elebike_001:45 elebike_003:17 elebike_011:131
elebike_022:84 elebike_024:20 pedestrian_013:1283 pedestrian_014:52 pedestrian_062:50 pedestrian_079:51
pedestrian_095:111 pedestrian_097:64 pedestrian_098:21 pedestrian_130:179 pedestrian_161:170 pedestrian_187:17
pedestrian_222:51 pedestrian_224:3710 pedestrian_232:126 tricycle_002:260 tricycle_006:54 truck_007:27 truck_009:95"""
_LATE_STARTS = {name: int(start) for name, start in (entry.split(":") for entry in _LATE.split())}
# The numbers of each class's training sequences, as its authors list them. All others are test sequences.
_TRAINED = {
    "animal": "2",
    "bike": "2 4 7 9",
    "bus": "2 3 5 8 9 11 13 15 16 17 18 20 22 23 24 27 30 31 33",
    "c-vehicle": "1 2",
    "cable": "1",
    "car": "2 3 9 13 14 16 17 19 21 23 24 25 26 28 29 30 31 32 33 34 35 37 38 39 40 41 43 44 45 47 48 50 51 "
    "52 58 62 66 68 69 71 76 78 80 81 82 83 84 85 86 87 88 89 90 92 93 94 98 99 100 102 104 105 107 "
    "108 111 113 114 115 116 117 118 120 121 122 124 126 131 133",
    "elebike": "1 15 16 17 20 21 22 23 24 25 26 28 30",
    "excavator": "2 3",
    "pedestrian": "3 8 11 12 18 22 29 30 31 32 35 39 40 42 43 45 47 48 49 54 57 61 63 65 66 67 68 69 70 71 72 73 74 "
    "75 76 78 81 82 83 84 85 86 87 90 91 92 94 96 97 99 100 101 102 103 104 105 106 107 108 114 115 "
    "116 118 124 125 126 128 129 131 133 135 146 147 157 158 159 160 165 166 167 169 170 171 172 174 "
    "175 176 177 180 181 186 189 191 193 197 198 200 202 203 206 210 216 222 223 224 225 228 231 233",
    "ship": "",
    "train": "1 2 5",
    "tricycle": "1 14 20 21 22 24 26 28 29 30 31 33 34",
    "truck": "2 3 5 6 9",
}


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
            if split == "train" or not term or self.term.startswith(term[1] or term[2])
        ]

    def holds_training_frames(self, folder: Entry) -> bool:
        """Other data has these names too, but a label for every frame."""
        if not super().holds_training_frames(folder):
            return False
        rows = self.label_files(folder)[0].read_bytes().strip().count(b"\n") + 1
        return 2 * rows <= len(image_names(self.streams(folder)[0]))

    def is_official(self, folder: Entry, labels: Labels) -> bool:
        kind, _, number = folder.name.lower().rpartition("_")
        is_named_so = kind in _TRAINED and re.fullmatch(r"\d{3}", number) and self.layout.label_files(folder)
        is_sparse = (np.diff(labels.frames) == self.layout.label_step).all()
        return bool(is_named_so and is_sparse) and str(int(number)) not in _TRAINED[kind].split()

    def labels(self, folder: Entry) -> Labels:
        """A known late start is the number in a file's name, as in its authors' code."""
        labels = super().labels(folder)
        start = _LATE_STARTS.get(folder.name.lower())
        if start is None or "label_offset.txt" in children(folder):
            return labels
        streams = self.streams(folder)
        if not streams:
            return replace(labels, frames=labels.frames + start)
        numbers = frame_numbers(image_names(streams[0]))
        if start not in numbers:
            raise PuraError(f"{streams[0]}: its labels start at image {start}, which is missing; extract it again")
        labels = replace(labels, frames=labels.frames + numbers.index(start))
        if labels.frames[-1] >= len(numbers):
            log.warning("%s: its last images are missing, so their labels are left out", folder)
        return labels.before(len(numbers))

    def attributes(self, names: list[str], own: dict[str, Entry]) -> dict[str, set[str]]:
        path = own.get(f"attrmat_{self.term}.mat")
        return read_attributes(path, "SequencesName", _ATTRIBUTES, names) if path else {}


class VtuavLongTerm(Vtuav):
    title = "VTUAV_LT"
    term = "lt"
