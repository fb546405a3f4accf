"""What one of our trackers tells its adapter about a frame."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from pura.tta.parts.call import Call


@dataclass(frozen=True)
class TrackedFrame:
    """A frame whose box is known, and the search in which it was found.

    Attributes:
        number: Counted from 0, the frame whose true box was given.
        box: The target's cx, cy, w, h as fractions of the search crop, a tensor of shape (4,).
        confidence: The tracker's, from 0 to 1. It is 1 in the first frame.
        call: The arguments with which the adapted module was called for that search.
        output: What the module returned.
    """

    number: int
    box: Tensor
    confidence: float
    call: Call
    output: Any
