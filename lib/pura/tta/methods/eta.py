"""ETA (Niu et al., ICML 2022): Tent on the samples that are confident and unlike those already used."""

import math
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn import functional

from pura.tta.methods.tent import Tent
from pura.tta.parts.options import Fraction, NonNegative, by_classes
from pura.tta.parts.whole_module import entropy


@dataclass(eq=False, repr=False)
class Eta(Tent):
    """Tent with two filters: on a sample's entropy, and on its likeness to the samples already used."""

    entropy_share: Fraction = 0.4
    similarity: NonNegative | None = None
    margin: NonNegative | None = field(default=None, kw_only=True)  # E₀ itself, in place of a share of ln K

    def loss(self, logits: Tensor) -> Tensor | None:
        classes = logits.shape[1]
        probabilities = logits.detach().softmax(1)
        entropies = entropy(logits)
        margin = self.entropy_share * math.log(classes) if self.margin is None else self.margin
        kept = entropies < margin
        typical = self.state.get("typical")
        if typical is not None:
            cosine = functional.cosine_similarity(probabilities, typical[None])
            kept &= cosine.abs() < by_classes(self.similarity, classes, (0.4, 0.1, 0.05))
        if not kept.any():
            return None
        mean = probabilities[kept].mean(0)
        self.state["typical"] = mean if typical is None else torch.lerp(typical, mean, 0.1)
        return (torch.exp(margin - entropies[kept].detach()) * entropies[kept]).mean()
