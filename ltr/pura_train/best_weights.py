"""Validation by tracking, which keeps the weights that track best. The starting ones compete too."""

import copy
import logging
from typing import Any

import numpy as np
import torch

from pura.config import Config
from pura.datasets.layouts import has_target
from pura.datasets.rules import SR, Rule
from pura.datasets.sequence import Sequence
from pura.engine.preparation import prepare
from pura.engine.scheduler import Steps, schedule
from pura.engine.torch_engine import TorchEngine
from pura.errors import PuraError
from pura.models.network import Network
from pura.progress import progress
from pura.scoring.metrics import sequence_curves
from pura.tracker.loop import AtFirstSize, follow, from_first_boxes
from pura.tracker.targets import OwnTargets
from pura.tta.syntax import parse_method

log = logging.getLogger(__name__)
_BATCH = 8
_RULE = Rule((SR,), skips_absent_frames=True)
_MARGIN = 0.01  # tracking is chaotic, so a smaller gain over the starting weights says nothing


class BestWeights:
    """Tracks the validation sequences after each epoch, and keeps a copy of the best weights."""

    def __init__(self, network: Network, config: Config, sequences: list[Sequence], device: torch.device) -> None:
        self.network, self.config, self.device = network, config, device
        startable = (sequence for sequence in sequences if has_target(sequence.labels.boxes[0, 0]))
        self.sequences = [sequence.shortened(config.train.tracked_frames) for sequence in startable]
        self.kept: dict[str, Any] = {}

    def consider(self, epoch: int) -> float:
        """Returns the network's success rate as it is now, and keeps its weights if they are the best so far."""
        method = parse_method(self.config.tta.method).with_defaults(self.config.tta.options)
        test = self.config.test
        prepared = prepare(copy.deepcopy(self.network), test, method, self.device, seed=0)
        targets = OwnTargets(lambda: TorchEngine(prepared, _BATCH), self.config.model, test)
        tracks = [self._success(targets, sequence) for sequence in self.sequences]
        results = schedule(tracks, targets.batch)
        shown = progress(results, "tracking", len(self.sequences), leave=False)
        scores = [score for score in shown if score is not None]
        success = float(np.mean(scores)) if scores else 0
        margin = _MARGIN if self.kept.get("epoch") == 0 else 0
        if not self.kept or not scores or success > self.kept["success"] + margin:
            weights = {name: value.to("cpu", copy=True) for name, value in self.network.state_dict().items()}
            self.kept = {"epoch": epoch, "success": success, "weights": weights}
        return success

    def _success(self, targets: OwnTargets, sequence: Sequence) -> Steps[float | None]:
        """A sequence's success rate. One that cannot be read is left out from now on."""
        try:
            return (yield from _tracked_success(targets, sequence))
        except PuraError as error:
            log.warning("left out of validation: %s", error)
            self.sequences = [other for other in self.sequences if other is not sequence]
            return None

    def restore(self) -> None:
        self.network.load_state_dict(self.kept["weights"])
        epoch = self.kept["epoch"]
        chosen = f"those of epoch {epoch}" if epoch else "the starting ones, as no epoch beat them"
        log.info("the weights are %s: success %.1f", chosen, 100 * self.kept["success"])

    def state_dict(self) -> dict[str, Any]:
        return self.kept

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.kept = state


def _tracked_success(targets: OwnTargets, sequence: Sequence) -> Steps[float]:
    labels = sequence.labels.before(len(sequence))
    rows = []
    with targets.taken() as target:
        uniform = AtFirstSize(sequence.frames(int(labels.frames[0])))
        frames = from_first_boxes(uniform, {target: labels.boxes[0, 0]})
        yield from follow(frames, lambda results: rows.append(uniform.in_own_pixels(results[target]).box))
    boxes = np.array(rows)
    return float(SR.score(sequence_curves(boxes[labels.frames - labels.frames[0]], labels.boxes, _RULE)["success"]))
