"""EATA (Niu et al., ICML 2022): ETA, held near the weights that matter on clean data."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from pydantic import SkipValidation
from torch import Tensor

from pura.errors import PuraError
from pura.tta.methods.eta import Eta
from pura.tta.methods.pl import pseudo_label_loss
from pura.tta.parts.call import Call
from pura.tta.parts.options import Count, NonNegative, by_classes
from pura.tta.traits import Traits


@dataclass(eq=False, repr=False)
class Eata(Eta):
    """ETA with a Fisher penalty, which it computes from the `clean` batches."""

    clean: SkipValidation[Iterable[Tensor]] = ()
    penalty: NonNegative | None = None
    clean_batches: Count | None = None  # how many of them to use
    average: bool = True

    declared = Traits(is_static=False, takes_gradients=True, suits_trackers=False)

    def attach(self) -> None:
        super().attach()
        self.clean = list(itertools.islice(self.clean, self.clean_batches))
        if not self.clean:
            raise PuraError("eata needs clean unlabelled inputs; pass clean=[batch, ...]")
        self._weigh_source()

    def reset(self) -> None:
        is_new = getattr(self, "_source_changed", False)
        super().reset()
        if is_new:
            self._weigh_source()

    def _weigh_source(self) -> None:
        """The diagonal of the Fisher information, on the clean inputs."""
        batches = list(self.clean)
        with self.stepping():
            self.importance = {name: torch.zeros_like(value) for name, value in self.source.items()}
            for batch in batches:
                loss = pseudo_label_loss(self.scores(self.run(Call((batch,), {}).detach(), self.weights)))
                for total, gradient in zip(self.importance.values(), self.gradients(loss), strict=True):
                    if gradient is not None:
                        total += gradient**2 / (len(batches) if self.average else 1)

    def loss(self, logits: Tensor) -> Tensor | None:
        loss = super().loss(logits)
        if loss is None:
            return None
        moved = sum(
            (self.importance[name].to(value) * (value - self.source[name]) ** 2).sum()
            for name, value in self.weights.items()
        )
        return loss + by_classes(self.penalty, logits.shape[1], (1, 1, 2000)) * moved
