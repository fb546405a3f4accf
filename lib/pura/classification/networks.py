"""Classifiers that take images from 0 to 1: the CIFAR ResNets, and timm's models."""

import re
from collections import OrderedDict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from pura.errors import PuraError, unknown
from pura.models.checkpoint import load_exactly, read_safetensors
from pura.models.published import read_pickled_weights

CIFAR_RESNETS = {f"resnet{6 * blocks + 2}": blocks for blocks in (3, 5, 7, 9, 18)}
_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Standardize(nn.Module):
    """Inside the network, so that methods augment images before it."""

    mean: Tensor
    std: Tensor

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean)[:, None, None], persistent=False)
        self.register_buffer("std", torch.tensor(std)[:, None, None], persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.std


class Block(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.added = width - inputs
        self.conv1, self.bn1 = _convolution(inputs, width, width // inputs), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = _convolution(width, width), nn.BatchNorm2d(width)

    def forward(self, x: Tensor) -> Tensor:
        residual = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        if self.added:
            x = functional.pad(x[:, :, ::2, ::2], (0, 0, 0, 0, self.added // 2, self.added // 2))
        return (residual + x).relu_()


class CifarResNet(nn.Module):
    """He et al.'s network of depth 6n + 2, with shortcuts that have no parameters."""

    def __init__(self, blocks: int, classes: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = _convolution(3, 16), nn.BatchNorm2d(16)
        self.layer1, self.layer2, self.layer3 = (
            nn.Sequential(Block(inputs, width), *(Block(width, width) for _ in range(blocks - 1)))
            for inputs, width in ((16, 16), (16, 32), (32, 64))
        )
        self.linear = nn.Linear(64, classes)

    def forward(self, images: Tensor) -> Tensor:
        x = self.layer3(self.layer2(self.layer1(self.bn1(self.conv1(images)).relu_())))
        return self.linear(x.mean((2, 3)))


def load_classifier(name: str, checkpoint: Path | None) -> nn.Module:
    """Without a checkpoint, a timm model comes with its published weights."""
    _check_name(name)
    weights = _read(checkpoint) if checkpoint else None
    if name in CIFAR_RESNETS:
        if weights is None:
            raise PuraError(f"{name} has no weights of its own; give --checkpoint")
        network: Any = CifarResNet(CIFAR_RESNETS[name], len(weights.get("linear.bias", range(10))))
        mean, std = _IMAGENET
    else:
        network = _timm_model(name, weights)
        mean, std = network.pretrained_cfg["mean"], network.pretrained_cfg["std"]
    if weights is not None:
        load_exactly(network, weights, checkpoint)
    return nn.Sequential(OrderedDict(standardize=Standardize(mean, std), network=network)).eval().requires_grad_(False)


def input_side(name: str) -> int:
    _check_name(name)
    published = None if name in CIFAR_RESNETS else timm.models.get_pretrained_cfg(name)
    return published.input_size[-1] if published else 32


def _check_name(name: str) -> None:
    if name not in CIFAR_RESNETS and not timm.is_model(name):
        raise unknown("model", name, [*CIFAR_RESNETS, *timm.list_models()])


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
    return {re.sub(r"^module\.", "", key): value for key, value in weights.items()}


def _convolution(inputs: int, outputs: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
