"""RoTTA (Yuan, Xie and Li, CVPR 2023): slow statistics, and a teacher's lessons on a memory of fresh, sure samples."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from pura.tta.parts.call import Call
from pura.tta.parts.memory import EMPTY, Remembering, of_largest_classes
from pura.tta.parts.options import Count, Fraction
from pura.tta.parts.self_training import SelfTraining
from pura.tta.parts.whole_module import entropy
from pura.tta.traits import Traits

_ENTROPIES = "doubts"  # their key in saved states


@dataclass(eq=False, repr=False)
class Rotta(Remembering, SelfTraining):
    """Answers with the teacher, and trains the student on the memory every `interval` samples."""

    momentum: Fraction = 0.05
    teacher_decay: Fraction = 0.999
    interval: Count = 64

    declared = Traits(is_static=False, takes_gradients=True, is_random=True, suits_trackers=False)

    def start(self) -> None:
        super().start()
        self.teacher = self.copy_of_source("teacher")
        self.state["ages"] = torch.zeros_like(self.state["classes"])
        self.state[_ENTROPIES] = torch.zeros_like(self.state["classes"], dtype=self.dtype)
        self.state["offered"] = torch.zeros_like(self.state["updates"])

    def step(self, call: Call) -> Any:
        with torch.no_grad():
            output = self.run_as("teacher", call, self.teacher)
        for sample, logits in self.offers(call, output):
            self._offer(sample, logits)
            self.state["ages"].add_(1)
            if self.state["offered"].add_(1) % self.interval == 0:
                self._learn(self.recalled(call))
        return output

    def normalize(self, index: int, x: Tensor) -> Tensor:
        return self.normalize_robustly(index, x, self.momentum)

    def _offer(self, sample: Tensor, logits: Tensor) -> None:
        label = int(logits.argmax())
        stored = self.state["classes"].tolist()
        classes = len(logits)
        uncertainty = float(entropy(logits[None])) / math.log(classes)
        own = [slot for slot, other in enumerate(stored) if other == label]
        is_short = len(own) < self.capacity / classes
        if is_short and EMPTY in stored:
            slot = stored.index(EMPTY)
        else:
            scores = (self.state["ages"].div(self.capacity).sigmoid() + self.state[_ENTROPIES]).tolist()
            slot = max(of_largest_classes(stored) if is_short else own, key=scores.__getitem__)
            if scores[slot] <= 0.5 + uncertainty:
                return
        self.store(slot, sample, label)
        self.state["ages"][slot] = 0
        self.state[_ENTROPIES][slot] = uncertainty

    def _learn(self, memory: Call) -> None:
        with torch.no_grad():
            output = self.run_as("teacher", memory, self.teacher, updating=True)
        student = self.scores(self.run_as("student", self.perturbed(memory, output), self.weights, updating=True))
        ages = self.state["ages"][self.state["classes"] != EMPTY].to(self.dtype)
        losses = functional.cross_entropy(student, self.scores(output).softmax(1), reduction="none")
        if self.optimizer_step((torch.sigmoid(-ages / self.capacity) * losses).mean(), student.shape[1]):
            self.ema_update(self.teacher, self.teacher_decay)
