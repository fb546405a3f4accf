"""Building a tracker from its parameters."""

from collections.abc import Iterable
from pathlib import Path

import torch

from pura.devices import choose_device
from pura.models.checkpoint import load_weights
from pura.models.network import Network
from pura.parameter.pura import TrackerParams, parameters
from pura.tracker.preparation import prepare
from pura.tracker.torch_engine import TorchEngine
from pura.tracker.tracker import Tracker
from pura.tta.registry import method_named


def load_tracker(
    config: str | Path = "small",
    tta: str | None = None,
    checkpoint: str | Path | None = None,
    device: str | torch.device | None = None,
    overrides: Iterable[str] = (),
    seed: int = 0,
) -> Tracker:
    """A tracker by experiment name or file. `tta` and `checkpoint` default to the experiment's."""
    return build_tracker(parameters(config, checkpoint, tta, overrides), device, seed)


def build_tracker(params: TrackerParams, device: str | torch.device | None = None, seed: int = 0) -> Tracker:
    return Tracker(build_engine(params, device, seed), params.config.model, params.config.test)


def build_engine(
    params: TrackerParams, device: str | torch.device | None = None, seed: int = 0, slots: int = 1, packs: bool = True
) -> TorchEngine:
    """An export cannot hold packed weights."""
    for method in params.config.tta.options:
        method_named(method)
    chosen = choose_device(device)
    # Building draws random weights, which must not disturb the caller's own random numbers.
    with torch.random.fork_rng(devices=[]):
        network = Network(params.config.model)
    load_weights(network, params.checkpoint)
    spec, test = params.method, params.config.test
    return TorchEngine(prepare(network, test, spec, chosen, seed, packs), test.precision, slots, test.cuda_graph)
