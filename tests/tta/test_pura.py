import copy

import numpy as np
import pytest
import torch
from helpers import REFERENCE, close, reference_layer, trained_like
from torch import nn

import pura


class Restated:
    """The paper's three steps for one layer, in NumPy."""

    def __init__(self, layer, interval=3, lr_mean=1e-4, lr_var=5e-5, recovery=True, scaling=True):
        self.theta = self.anchor = np.r_[layer.running_mean.numpy(), layer.running_var.numpy()]
        self.rates = np.repeat([lr_mean, lr_var], layer.num_features)
        self.interval, self.recovery, self.scaling = interval, recovery, scaling
        self.rows, self.momentum, self.spread = [], 0.1, None

    def see(self, x):
        values = x.transpose(0, 1).flatten(1).numpy()
        self.theta = self.theta + self.momentum * (np.r_[values.mean(1), values.var(1, ddof=1)] - self.theta)
        self.rows.append(np.r_[values.mean(1), values.var(1)])
        if self.recovery and len(self.rows) == self.interval:
            self.recover(np.array(self.rows) - np.mean(self.rows, 0))

    def recover(self, rows):
        values, vectors = np.linalg.eigh(rows @ rows.T / (rows.shape[1] - 1))
        directions = vectors.T @ rows
        directions /= np.linalg.norm(directions, axis=1, keepdims=True) + 1e-6
        back = self.anchor - self.theta
        step = np.linalg.norm(back) * (values / np.linalg.norm(values) * np.sign(directions @ back)) @ directions
        self.theta = self.anchor = self.theta + self.rates * step
        self.rows = []
        if self.scaling and self.spread is not None:
            self.momentum = np.clip(
                np.clip(1.6 - abs(self.spread - values.mean()), 0.9, 1.1) * self.momentum, 0.1, 0.11
            )
        self.spread = values.mean() if self.spread is None else 0.95 * self.spread + 0.05 * values.mean()


@pytest.mark.parametrize("name", ["pura_default", "pura_strong"])
def test_matches_the_authors_layer(name):
    vectors = dict(np.load(REFERENCE / f"{name}.npz"))
    layer, interval = reference_layer(vectors, "mean0", "var0"), int(vectors["K"])
    adapter = pura.adapt(layer, interval=interval, lr_mean=vectors["eta_mean"], lr_var=vectors["eta_var"])
    for frame, x in enumerate(torch.from_numpy(vectors["x"])):
        output = layer(x)
        for found, key in zip(adapter.statistics(), ("mean", "var", "momentum"), strict=True):
            close(found, vectors[key][frame])
        if (frame + 1) % interval:
            close(output, vectors["y"][frame])


@pytest.mark.parametrize("options", [{}, {"interval": 2}, {"interval": 5}, {"recovery": False}, {"scaling": False}])
def test_layers_of_different_widths_each_follow_the_formula(options):
    options = options | {"lr_mean": 0.3, "lr_var": 0.1}
    layers = trained_like(nn.ModuleList(nn.BatchNorm2d(width) for width in (5, 2, 9))).double()
    restated = [Restated(layer, **options) for layer in layers]
    adapter = pura.adapt(layers, **options)
    for frame in range(21):
        # The second layer runs twice in a frame, and the third only now and then.
        for index in (0, 1, 1, 2)[: 3 + frame % 2]:
            x = torch.randn(1, layers[index].num_features, 4, 4).double() * (1 + frame % 3) + frame / 10
            layers[index](x)
            restated[index].see(x)
    for index, expected in enumerate(restated):
        mean, variance, momentum = adapter.statistics(index)
        close(torch.cat([mean, variance]), expected.theta)
        close(momentum, expected.momentum)


@pytest.mark.parametrize("frame", [torch.zeros(1, 4, 5, 5), torch.linspace(-1, 3, 100).view(1, 4, 5, 5)])
def test_a_frozen_camera_leads_to_that_frames_statistics(frame):
    layer = trained_like(nn.BatchNorm2d(4))
    adapter = pura.adapt(layer)
    assert all(layer(frame).isfinite().all() for _ in range(150))
    close(adapter.statistics()[0], frame.mean((0, 2, 3)), 1e-4)
    close(adapter.statistics()[1], frame.var((0, 2, 3)), 1e-4)


@pytest.mark.parametrize("broken", [torch.nan, torch.inf, -torch.inf])
@pytest.mark.parametrize("earlier", [0, 2, 4])
def test_a_non_finite_frame_leaves_the_state_untouched(broken, earlier):
    network = trained_like(nn.Sequential(nn.BatchNorm2d(3), nn.Conv2d(3, 5, 1), nn.BatchNorm2d(5)))
    adapter = pura.adapt(network)
    for _ in range(earlier):
        network(torch.randn(1, 3, 4, 4))
    before, frame = adapter.state_dict()["tensors"], torch.randn(1, 3, 4, 4)
    frame[0, 1, 2, 2] = broken
    network(frame)
    assert all(torch.equal(value, before[name]) for name, value in adapter.state_dict()["tensors"].items())


def test_the_state_does_not_grow_or_keep_a_graph():
    network = nn.Sequential(nn.Conv2d(2, 3, 1), nn.BatchNorm2d(3)).eval()
    adapter = pura.adapt(network)
    shapes = {name: value.shape for name, value in adapter.state.items()}
    for frame in range(1000):
        network(torch.randn(1, 2, 3, 3) * (frame % 50))
    assert {name: value.shape for name, value in adapter.state.items()} == shapes
    assert all(value.isfinite().all() and not value.requires_grad for value in adapter.state.values())
    assert adapter.updates == 1000
    assert adapter.trace()["recoveries"] == 333


def test_anchored_normalises_between_the_source_and_puras_statistics():
    layer = trained_like(nn.BatchNorm2d(4)).double()
    source, restated = copy.deepcopy(layer), Restated(layer, recovery=False)
    pura.adapt(layer, "anchored", source_share=0.7, momentum=0.1, recovery=False)
    for _ in range(5):
        x = torch.randn(1, 4, 5, 5).double() * 2 + 1
        restated.see(x)
        mean, variance = torch.from_numpy(restated.theta).chunk(2)
        mixed = 0.7 * source.running_mean + 0.3 * mean, 0.7 * source.running_var + 0.3 * variance
        close(layer(x), nn.functional.batch_norm(x, *mixed, source.weight, source.bias))
