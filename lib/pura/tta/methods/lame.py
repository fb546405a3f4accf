"""LAME (Boudiaf et al., CVPR 2022): the module stays as it is, and neighbours in a batch vote on each other."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from pura.errors import PuraError, unknown
from pura.tta.parts.nested import map_tensors
from pura.tta.parts.options import Count
from pura.tta.parts.own_forward import forward_of
from pura.tta.parts.whole_module import Call, WholeModule

_MAX_ROUNDS, _TOLERANCE = 100, 1e-8


@dataclass(eq=False, repr=False)
class Lame(WholeModule):
    neighbours: Count = 5
    classifier: str | None = None

    adapts_layers = False
    for_trackers = False

    def attach(self) -> None:
        parts = dict(self.module.named_modules())
        name = self.classifier or next((name for name in reversed(parts) if isinstance(parts[name], nn.Linear)), None)
        if name is None:
            raise PuraError("lame reads the input of the last linear layer, and there is none; pass classifier=NAME")
        if name not in parts:
            raise unknown("classifier", name, parts)
        self._classify = forward_of(parts[name])
        self.shadow(parts[name], self._remember_features)
        super().attach()

    @torch.no_grad()
    def step(self, call: Call) -> Any:
        output = self.run(call)
        logits = self.raw_logits(output)
        features = functional.normalize(self._features.flatten(1).double())
        distances = torch.cdist(features, features).fill_diagonal_(math.inf)
        nearest = distances.topk(min(self.neighbours, len(features) - 1), largest=False).indices
        refined = _refine(self.scores(output).double().softmax(1), torch.zeros_like(distances).scatter_(1, nearest, 1))
        self.state["updates"].add_(1)
        return map_tensors(lambda leaf: refined.to(logits).view_as(logits) if leaf is logits else leaf, output)

    def _remember_features(self, features: Tensor) -> Any:
        self._features = features
        return self._classify(features)


def _refine(probabilities: Tensor, affinity: Tensor) -> Tensor:
    """The logarithm of the assignment that the bound's iteration settles on."""
    prior, assignment, before = (probabilities + 1e-10).log(), probabilities, math.inf
    for _ in range(_MAX_ROUNDS):
        evidence = prior + affinity @ assignment
        logarithm = evidence.log_softmax(1)
        assignment = logarithm.exp()
        energy = float((assignment * (logarithm - evidence)).sum())
        if abs(energy - before) < _TOLERANCE * abs(before):
            break
        before = energy
    return logarithm
