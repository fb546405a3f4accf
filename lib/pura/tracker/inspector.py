"""What one of our trackers sees: a frame's maps and features, and its adapted layers' statistics."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from pura.engine.step import Located
from pura.engine.torch_engine import TorchEngine
from pura.errors import PuraError
from pura.models.encoders.gated import GatedEncoder, stream_weights
from pura.models.encoders.vit import VitEncoder
from pura.models.features import Features
from pura.tracker.target import Target
from pura.tracker.tracker import Tracker
from pura.tta.norms import Layer


@dataclass(frozen=True)
class FrameMaps:
    """The network's view of a frame's first search. Its maps have H × W cells, and its crop S × S pixels.

    Attributes:
        crops: Each modality's search crop as the network got it, S × S × 3 in uint8.
        score: The score map, H × W from 0 to 1, before the window.
        box: The box found, as x, y, w, h in the crop's pixels.
        modality_scores: Each modality's score head's answer, from 0 to 1.
        gates: Each modality's share of each cell, H × W. Only `tiny`, `small` and `base` have gates.
        attention: The paper's ViT's attention from the target in the first template to each modality's search
            cells, H × W.
        features: The encoder's output, for a batch of one.
    """

    crops: dict[str, np.ndarray]
    score: np.ndarray
    box: np.ndarray
    modality_scores: dict[str, float]
    gates: dict[str, np.ndarray]
    attention: dict[str, np.ndarray]
    features: Features


class Statistics(NamedTuple):
    """A BatchNorm layer in one frame, for each channel: what it normalised with, and what its input had."""

    mean: np.ndarray
    variance: np.ndarray
    input_mean: np.ndarray
    input_variance: np.ndarray


class Inspector:
    """Runs one of our trackers, and keeps what its network computed. The boxes do not change.

    Attributes:
        maps: The `FrameMaps` of the frame last searched.
        statistics: For each adapted layer, by its name, the `Statistics` of each frame since `initialize`.
    """

    def __init__(self, tracker: Tracker) -> None:
        target = getattr(tracker, "target", None)
        if not (isinstance(target, Target) and isinstance(target.slot.engine, TorchEngine)):
            raise PuraError("only our own trackers in torch show their maps; load one with pura.load_tracker")
        if target.test.cuda_graph:
            raise PuraError("a CUDA graph shows no maps; set test.cuda_graph=false")
        self.tracker = tracker
        self.maps: FrameMaps | None = None
        self.statistics: dict[str, list[Statistics]] = defaultdict(list)
        self._target = target
        self._engine = target.slot.engine

    def initialize(self, image: np.ndarray, info: Mapping[str, Any]) -> None:
        """Begins a sequence, as the tracker's own `initialize` does."""
        self.tracker.initialize(image, info)
        self.maps = None
        self.statistics = defaultdict(list)

    def track(self, image: np.ndarray, info: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Tracks a frame, as the tracker's own `track` does, and fills in `maps` and `statistics`."""
        with self._first_calls() as calls:
            result = self.tracker.track(image, info)
        if not calls:  # the flow alone has carried the box
            return result
        with torch.inference_mode():
            self.maps = self._maps(calls)
            for name, layer in self._adapted_layers().items():
                if layer in calls:
                    self.statistics[name].append(_statistics(layer, calls[layer]))
        return result

    def _adapted_layers(self) -> dict[str, Layer]:
        adapter = self._engine.adapter
        return dict(zip(adapter.named_layers, adapter.norms, strict=False))

    @contextlib.contextmanager
    def _first_calls(self) -> Iterator[dict[nn.Module, "_Call"]]:
        """Notes the first call of each module of interest. A frame's later searches read the state only."""
        step = self._engine.step
        encoder = self._engine.network.encoder
        watched: list[nn.Module] = [step, step.locator, *self._adapted_layers().values()]
        if isinstance(encoder, GatedEncoder):
            watched.append(encoder.gate)
        if isinstance(encoder, VitEncoder):
            watched += [block.attn.qkv for block in encoder.backbone.blocks]
        calls: dict[nn.Module, _Call] = {}
        with contextlib.ExitStack() as hooks:
            for module in watched:
                hooks.enter_context(module.register_forward_hook(partial(_note_first_call, calls)))
            yield calls

    def _maps(self, calls: dict[nn.Module, "_Call"]) -> FrameMaps:
        step = calls[self._engine.step]
        _, sizes, search, _ = step.inputs
        located: Located = calls[self._engine.step.locator].output
        encoder = self._engine.network.encoder
        modalities = self._engine.adapter.modalities
        crops = np.split(search[0].cpu().numpy(), len(modalities), axis=2)
        center, size = _array(step.output[0, :4]).reshape(2, 2) * search.shape[1]

        def by_modality(maps: Tensor) -> dict[str, np.ndarray]:
            return dict(zip(modalities, _array(maps), strict=True))

        gates, attention = {}, {}
        if isinstance(encoder, GatedEncoder):
            gates = by_modality(stream_weights(calls[encoder.gate].output, batch=1, present=None)[0, ..., 0])
        if isinstance(encoder, VitEncoder):
            projections = [calls[block.attn.qkv].output for block in encoder.backbone.blocks]
            attention = by_modality(encoder.attention_to_search(projections, sizes[0]))
        return FrameMaps(
            crops=dict(zip(modalities, crops, strict=True)),
            score=_array(located.maps.score[0, 0]),
            box=np.concatenate([center - size / 2, size]),
            modality_scores=dict(zip(modalities, step.output[0, 5:].tolist(), strict=True)),
            gates=gates,
            attention=attention,
            features=located.features,
        )


class _Call(NamedTuple):
    inputs: tuple[Any, ...]
    output: Any


def _note_first_call(calls: dict[nn.Module, _Call], module: nn.Module, inputs: tuple[Any, ...], output: Any) -> None:
    if module not in calls:
        # The ReLU after a BatchNorm layer overwrites that layer's output.
        calls[module] = _Call(inputs, output.detach().clone() if isinstance(output, Tensor) else output)


def _statistics(layer: Layer, call: _Call) -> Statistics:
    """Solves y = γ (x − μ) / √(σ² + ε) + β for μ and σ², so it serves any method. A flat channel gives NaN."""
    x, y = (values[0].flatten(1).double() for values in (call.inputs[0], call.output))
    normalized = (y - layer.bias[:, None]) / layer.weight[:, None]
    deviation = x.std(1) / normalized.std(1)
    mean = x.mean(1) - deviation * normalized.mean(1)
    values = mean, deviation.square() - layer.eps, x.mean(1), x.var(1, correction=0)
    return Statistics(*map(_array, values))


def _array(values: Tensor) -> np.ndarray:
    return values.detach().float().cpu().numpy()
