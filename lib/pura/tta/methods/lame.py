"""LAME (Boudiaf et al., CVPR 2022): the module stays as it is, and neighbours in a batch vote on each other."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from pura.tta.parts.call import Call
from pura.tta.parts.features import ReadsFeatures
from pura.tta.parts.nested import map_tensors
from pura.tta.parts.options import Count
from pura.tta.traits import Traits

_MAX_ROUNDS, _TOLERANCE = 100, 1e-8


@dataclass(eq=False, repr=False)
class Lame(ReadsFeatures):
    """Refines a batch's predictions over each sample's nearest `neighbours` in feature space."""

    neighbours: Count = 5
    classifier: str | None = None

    declared = Traits(is_static=False, suits_trackers=False)

    @torch.no_grad()
    def step(self, call: Call) -> Any:
        output = self.run(call)
        logits = self.raw_logits(output)
        features = functional.normalize(self.take_features().double())
        distances = torch.cdist(features, features).fill_diagonal_(math.inf)
        nearest = distances.topk(min(self.neighbours, len(features) - 1), largest=False).indices
        affinity = torch.zeros_like(distances).scatter_(1, nearest, 1)
        refined = _refine(self.scores(output).double().softmax(1), affinity).to(logits).view_as(logits)
        self.state["updates"].add_(1)
        return map_tensors(lambda leaf: refined if leaf is logits else leaf, output)


def _refine(probabilities: Tensor, affinity: Tensor) -> Tensor:
    """The logarithm of the assignment that the bound's iteration settles on."""
    prior = (probabilities + 1e-10).log()
    assignment = probabilities
    before = math.inf
    for _ in range(_MAX_ROUNDS):
        evidence = prior + affinity @ assignment
        logarithm = evidence.log_softmax(1)
        assignment = logarithm.exp()
        energy = float((assignment * (logarithm - evidence)).sum())
        if abs(energy - before) < _TOLERANCE * abs(before):
            break
        before = energy
    return logarithm
