"""ETA (Niu et al., ICML 2022): Tent on the samples that are confident and unlike those already used."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from pura.tta.options import by_classes, number
from pura.tta.tent import Tent
from pura.tta.whole_module import entropy


@dataclass(eq=False, repr=False)
class Eta(Tent):
    entropy_share: float = number(0.4, high=1)
    similarity: float | None = number(None)

    def loss(self, logits: Tensor) -> Tensor | None:
        classes, probabilities, entropies = logits.shape[1], logits.detach().softmax(1), entropy(logits)
        margin = self.entropy_share * math.log(classes)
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
