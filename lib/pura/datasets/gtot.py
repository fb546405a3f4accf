"""GTOT (Li et al., 2016)."""

from dataclasses import replace

from pura.datasets.benchmark import Benchmark
from pura.datasets.layouts import Layout
from pura.datasets.matlab import read_attributes
from pura.datasets.rules import MPR, MSR, Rule
from pura.media.tree import Entry, children


class Gtot(Benchmark):
    title = "GTOT"
    layout = Layout(("v", "i"), ("groundTruth_v.txt", "groundTruth_i.txt"), corner_labels=True)
    rule = Rule(
        (replace(MPR, highest=25, read_at=5, strict=True), replace(MSR, steps=50, trapezoid=True)), pools_frames=True
    )
    toolkit_file = "BBresults/{tracker}/{tracker}_{sequence}.txt"
    toolkit_corners = True
    packaged = "GTOT/SequencesName.txt", "GTOT/groundtruth"

    def attributes(self, names: list[str], own: dict[str, Entry]) -> dict[str, set[str]]:
        path = (children(own["sequencesattr"]) if "sequencesattr" in own else own).get("attrmat.mat")
        return read_attributes(path, "seqName", ("OCC", "LSV", "FM", "LI", "TC", "SO", "DEF"), names) if path else {}
