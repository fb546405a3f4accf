"""Classifiers that take images from 0 to 1: the CIFAR networks, and timm's models."""

import re
from collections import OrderedDict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import timm
import torch
from torch import Tensor, nn

from pura.classification.cifar_networks import CifarResNet, ResNeXt, WideResNet
from pura.errors import PuraError, unknown
from pura.models.checkpoint import load_exactly, read_safetensors
from pura.models.published import read_pickled_weights

_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Architecture(NamedTuple):
    """How to build a named classifier."""

    build: Callable[[int], nn.Module]  # from the number of classes
    classifier: str
    normalization: tuple[Sequence[float], Sequence[float]]


CIFAR_MODELS = {
    **{f"resnet{6 * n + 2}": Architecture(partial(CifarResNet, n), "linear", _IMAGENET) for n in (3, 5, 7, 9, 18)},
    "wrn_28_10": Architecture(WideResNet, "fc", ([0.0] * 3, [1.0] * 3)),
    "resnext29": Architecture(ResNeXt, "classifier", ([0.5] * 3, [0.5] * 3)),
}


class InputStandardizer(nn.Module):
    """Inside the network, so that methods augment images before it."""

    mean: Tensor
    std: Tensor

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean)[:, None, None], persistent=False)
        self.register_buffer("std", torch.tensor(std)[:, None, None], persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.std


def load_classifier(name: str, checkpoint: Path | None) -> nn.Module:
    """Builds a classifier by name. Without a checkpoint, a timm model comes with its published weights."""
    _check_name(name)
    weights = _read(checkpoint) if checkpoint else None
    if name in CIFAR_MODELS:
        if weights is None:
            raise PuraError(f"{name} has no weights of its own; give --checkpoint")
        build, classifier, (mean, std) = CIFAR_MODELS[name]
        network: Any = build(len(weights.get(f"{classifier}.bias", range(10))))
        if {"mu", "sigma"} <= weights.keys():  # RobustBench stores some models' normalisation with their weights
            mean, std = (weights.pop(key).flatten().tolist() for key in ("mu", "sigma"))
    else:
        network = _timm_model(name, weights)
        mean, std = network.pretrained_cfg["mean"], network.pretrained_cfg["std"]
    if weights is not None:
        load_exactly(network, weights, checkpoint)
    return (
        nn.Sequential(OrderedDict(standardize=InputStandardizer(mean, std), network=network))
        .eval()
        .requires_grad_(False)
    )


@torch.no_grad()
def count_classes(network: nn.Module, side: int) -> int:
    """The number of a classifier's outputs, for images of this side."""
    return network(torch.zeros(1, 3, side, side, device=next(network.parameters()).device)).shape[1]


def input_side(name: str) -> int:
    """The side in pixels of the images that a classifier takes."""
    _check_name(name)
    published = None if name in CIFAR_MODELS else timm.models.get_pretrained_cfg(name)
    return published.input_size[-1] if published else 32


def _check_name(name: str) -> None:
    if name not in CIFAR_MODELS and not timm.is_model(name):
        raise unknown("model", name, [*CIFAR_MODELS, *timm.list_models()])


def _timm_model(name: str, weights: dict[str, Tensor] | None) -> Any:
    try:
        network: Any = timm.create_model(name, pretrained=weights is None)
    except Exception as error:  # timm lets through whatever its download library raises
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise PuraError(f"{name}: timm could not load it ({cause}); give --checkpoint") from None
    head = (weights or {}).get(f"{network.pretrained_cfg.get('classifier')}.weight")
    if head is not None:
        network.reset_classifier(len(head))
    return network


def _read(path: Path) -> dict[str, Tensor]:
    if not path.is_file():
        raise PuraError(f"{path}: no such checkpoint; check --checkpoint")
    weights = read_safetensors(path) if path.suffix.lower() == ".safetensors" else read_pickled_weights(path)
    return {re.sub(r"^(module\.|model\.)+", "", key): value for key, value in weights.items()}
