"""NOTE (Gong et al., NeurIPS 2022): instance-aware normalisation, and entropy steps on a class-balanced reservoir."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from pura.tta.norms import epsilon, normalize_with, values_per_channel
from pura.tta.parts.call import Call
from pura.tta.parts.memory import EMPTY, Remembering, of_largest_classes
from pura.tta.parts.options import Fraction, NonNegative
from pura.tta.parts.sample_moments import batch_moments, sample_moments
from pura.tta.parts.whole_module import entropy
from pura.tta.traits import Traits


@dataclass(eq=False, repr=False)
class Note(Remembering):
    """Normalises each sample on its own where it differs clearly, and trains on its memory."""

    momentum: Fraction = 0.01
    tolerance: NonNegative = 4

    declared = Traits(is_static=False, takes_gradients=True, is_random=True, suits_trackers=False)

    def step(self, call: Call) -> Any:
        with torch.no_grad():
            output = self.run_as("student", call, self.weights)
        offers = self.offers(call, output)
        for sample, logits in offers:
            self._offer(sample, logits)
        if offers:
            recalled = self.scores(self.run_as("student", self.recalled(call), self.weights, updating=True))
            self.optimizer_step(entropy(recalled).mean(), recalled.shape[1])
        return output

    def normalize(self, index: int, x: Tensor) -> Tensor:
        layer = self.norms[index]
        count = values_per_channel(x)
        positions = x[0, 0].numel()
        own_mean, own_variance = sample_moments(x)
        mean, variance = self.running(index)
        if self.updating and count > 1:
            mean, variance = batch_moments(own_mean, own_variance)
            variance = variance * (count / (count - 1))
            self.move_running(index, mean, variance, self.momentum)
        if positions > 1:
            own_variance = own_variance * (positions / (positions - 1))
            padded = variance + epsilon(layer)
            mean = mean + _beyond(own_mean - mean, self.tolerance * (padded / positions).sqrt())
            noise = self.tolerance * padded * math.sqrt(2 / (positions - 1))
            variance = (variance + _beyond(own_variance - variance, noise)).clamp_min(0)
        return normalize_with(layer, x, mean, variance)

    def _offer(self, sample: Tensor, logits: Tensor) -> None:
        label = int(logits.argmax())
        stored = self.state["classes"].tolist()
        seen = self.state.setdefault("seen", torch.zeros_like(logits, dtype=torch.int64))
        seen[label] += 1
        if EMPTY in stored:
            self.store(stored.index(EMPTY), sample, label)
            return
        slots = of_largest_classes(stored)
        own = [slot for slot in slots if stored[slot] == label]
        place, chance = torch.rand(2, generator=self.generator).tolist()
        if not own or chance < len(own) / int(seen[label]):
            slots = own or slots
            self.store(slots[int(place * len(slots))], sample, label)


def _beyond(gap: Tensor, noise: Tensor) -> Tensor:
    """The part of a gap that sampling noise does not explain."""
    return gap - gap.clamp(-noise, noise)
