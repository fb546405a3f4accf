"""Inputs that are the same in every release, for files too large to keep."""

import json

import numpy as np
import safetensors.numpy
import torch
from torch import nn


def write_seeded_weights(description, path):
    """A weights file with the keys, shapes and metadata of a released one."""
    stored, draws = json.loads(description.read_text()), np.random.RandomState(0)
    tensors = {}
    for key, shape in stored["shapes"].items():
        values = np.asarray(draws.standard_normal(shape) / np.sqrt(np.prod(shape[1:])), np.float32)
        tensors[key] = np.asarray(1 + 0.1 * np.abs(values)) if key.endswith("running_var") else values
    safetensors.numpy.save_file(tensors, path, stored["metadata"])


def seeded_classifier():
    network = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(64, 3)).eval()
    draws = np.random.RandomState(0)
    for value in network.parameters():
        value.data = torch.from_numpy(draws.standard_normal(value.shape)).float() / 2
    return network, torch.from_numpy(draws.random_sample((6, 8, 3, 6, 6))).float()


def method_options(method, batches):
    """Those that a method needs to learn within a few batches, with no random draws."""
    mirror = {"augment": lambda x, generator: x.flip(3)}
    needs = {
        "eata": {"clean": [batches[0]]},
        "cotta": mirror | {"draws": 1, "restore": 0},
        "rotta": mirror | {"interval": 8, "capacity": 8},
        "note": {"capacity": 48},
        "tribe": mirror,
    }
    return needs.get(method, {})


def write_classification_inputs(shapes):
    """`data.npz` and `net.safetensors` in the current folder."""
    images = np.random.RandomState(0).randint(0, 255, (40, 8, 8, 3)).astype(np.uint8)
    np.savez("data.npz", images=images, labels=np.arange(40) % 10)
    write_seeded_weights(shapes, "net.safetensors")
