"""VTUAV (Zhang et al., 2022)."""

from pura.data.layouts import Layout
from pura.datasets.benchmark import Benchmark
from pura.datasets.rules import MPR, MSR, Rule


class Vtuav(Benchmark):
    title = "VTUAV"
    layout = Layout(("rgb", "ir"), ("rgb.txt", "ir.txt"), label_step=10)
    rule = Rule((MPR, MSR), caveat="VTUAV is scored by RGBT234's rule on its labelled frames, not by its own toolkit.")
