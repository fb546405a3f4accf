"""Pseudo-labels: Tent's step, against the module's own most likely class."""

from dataclasses import dataclass

from torch import Tensor
from torch.nn import functional

from pura.tta.methods.tent import Tent


def pseudo_label_loss(logits: Tensor) -> Tensor:
    """The cross-entropy of N × classes logits with their own most likely classes."""
    return functional.cross_entropy(logits, logits.argmax(1))


@dataclass(eq=False, repr=False)
class PseudoLabel(Tent):
    """Tent with the pseudo-label loss."""

    def loss(self, logits: Tensor) -> Tensor:
        return pseudo_label_loss(logits)
