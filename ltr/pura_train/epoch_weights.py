"""The weights of a stage's latest epochs, which `pura test --epoch` reads."""

import copy
from dataclasses import dataclass
from typing import Any

from pura.models.checkpoint import save_weights
from pura.models.network import Network
from pura.parameter.trained import TrainedWeights
from pura_train.low_rank import merge_low_rank


@dataclass(frozen=True)
class EpochWeights:
    """Writes a network after each epoch of `stage`, and keeps the last `count` files."""

    network: Network
    files: TrainedWeights
    stage: int
    count: int
    history: dict[str, Any]

    def save(self, epoch: int, steps: int) -> None:
        if not self.count:
            return
        merged = copy.deepcopy(self.network)
        merge_low_rank(merged)
        save_weights(merged, self.files.of_epoch(self.stage, epoch), steps=steps, **self.history)
        # A later epoch can only be left over from a run that this one replaces.
        for other in self.files.epochs(self.stage):
            if not epoch - self.count < other <= epoch:
                self.files.of_epoch(self.stage, other).unlink()
