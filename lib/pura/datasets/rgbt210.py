"""RGBT210 (Li et al., 2017), which shares RGBT234's attributes."""

from pura.datasets.layouts import Layout
from pura.datasets.rgbt234 import Rgbt234
from pura.datasets.rules import PR, SR, Rule


class Rgbt210(Rgbt234):
    title = "RGBT210"
    layout = Layout(("visible", "infrared"), ("init.txt",), other_labels=("visible.txt",))
    rule = Rule(
        (PR, SR),
        first_row_from_label=True,
        note="RGBT210 is scored by the rgbt package's rule, which has not been checked against the MATLAB toolkit.",
    )
    packaged = "RGBT210/SequencesName.txt", "RGBT210/groundtruth"
