"""The published source models. `reference/robustbench.npz` has RobustBench's keys and logits, on seeded weights."""

import json

import numpy as np
import pytest
import torch
import torchvision
from helpers import REFERENCE, close

from pura.classification.networks import load_classifier


def seeded_weights(shapes):
    rng, weights = np.random.default_rng(0), {}
    for name, shape in shapes.items():
        values = torch.from_numpy(rng.random(shape, np.float32))
        weights[name] = (values - 0.5) * 4 / np.sqrt(np.prod(shape[1:])) if len(shape) > 1 else values + 0.5
    return weights


def seeded_images(side):
    return torch.from_numpy(np.random.default_rng(1).random((2, 3, side, side), np.float32))


@pytest.mark.parametrize("name", ["wrn_28_10", "resnext29"])
@torch.no_grad()
def test_a_file_in_robustbenchs_layout_gives_its_logits(name, tmp_path):
    reference = np.load(REFERENCE / "robustbench.npz")
    weights = seeded_weights(json.loads(str(reference[f"{name}_shapes"])))
    if name == "resnext29":
        weights |= dict.fromkeys(("mu", "sigma"), torch.full((1, 3, 1, 1), 0.5))
    torch.save({"state_dict": {f"module.{key}": value for key, value in weights.items()}}, "net.pt")
    expected = reference[f"{name}_logits"]
    close(load_classifier(name, tmp_path / "net.pt")(seeded_images(32)), expected, 1e-4 * np.abs(expected).max())


@torch.no_grad()
def test_torchvisions_resnet_50_loads_as_it_is(tmp_path):
    theirs, images = torchvision.models.resnet50().eval(), seeded_images(64)
    torch.save(theirs.state_dict(), "resnet50.pth")
    expected = theirs(torchvision.transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))(images))
    close(load_classifier("resnet50.tv_in1k", tmp_path / "resnet50.pth")(images), expected, 1e-4 * expected.abs().max())
