"""Levels: the trivial rival. It stretches a dull frame before the tracker sees it, and leaves the network alone."""

from dataclasses import dataclass

from pura.tta.adapter import Adapter


@dataclass(eq=False, repr=False)
class Levels(Adapter):
    input_stage = "levels"
    takes_slots = True
