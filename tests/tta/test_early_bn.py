import copy

import pytest
import torch
from helpers import close
from torch import nn

import pura


def backbone(layers=8):
    """With the statistics of its training images, and one halving of the side after the second layer."""
    blocks = [
        (nn.Conv2d(4 if at else 3, 4, 1, 1 + (at == 2)), nn.BatchNorm2d(4, momentum=None), nn.Tanh())
        for at in range(layers)
    ]
    network = nn.Sequential(*(part for block in blocks for part in block))
    network(torch.rand(16, 3, 24, 24))
    return network.eval().requires_grad_(False)


def search(gain=1.0):
    return gain * torch.rand(1, 3, 24, 24)


def test_usual_images_are_left_alone():
    network, x = backbone(), search()
    expected, adapter = network(x), pura.adapt(network, "early_bn")
    close(network(x), expected, 1e-6)
    assert adapter.updates == 0
    assert adapter.signals()["shift"] < 0.1


def test_a_dark_image_is_normalised_as_the_formula_says():
    network, dark = backbone(), search(0.1)
    x, weights = dark, iter([0.85] + [0.3] * 5 + [0, 0])
    for layer in copy.deepcopy(network):
        if isinstance(layer, nn.BatchNorm2d):
            inner, weight = x[..., 1:-1, 1:-1], next(weights)
            layer.running_mean.lerp_(inner.mean((0, 2, 3)), weight)
            layer.running_var.lerp_(inner.var((0, 2, 3), correction=0), weight)
        x = layer(x)
    adapter = pura.adapt(network, "early_bn")
    close(network(dark), x, 1e-4)
    assert adapter.updates == 1
    assert adapter.signals()["shift"] > 1.6


def test_two_modalities_never_mix_in_a_batch_or_in_turn():
    network, pair = backbone(), torch.cat([search(), search(0.1)])
    pura.adapt(network, "early_bn")
    close(network(pair), torch.cat([network(one[None]) for one in pair]), 1e-5)


def test_a_template_takes_the_statistics_of_the_search_region_that_it_resembles():
    network, regions = backbone(), [search(), search(0.1)]
    adapter = pura.adapt(network, "early_bn")
    features, state = [network(region) for region in regions], adapter.state_dict()["tensors"]
    for region, expected in zip(regions, features, strict=True):
        close(network(region[..., :12, :12]), expected[..., :6, :6], 1e-5)
    torch.testing.assert_close(adapter.state_dict()["tensors"], state, rtol=0, atol=0)


def test_each_of_two_backbones_has_its_early_layers():
    network = nn.ModuleList([backbone(), backbone()])
    adapter = pura.adapt(network, "early_bn")
    for branch in network:
        branch(search())
    assert adapter.early.found == [*range(6), *range(8, 14)]


@pytest.mark.parametrize("seed", range(3))
def test_the_shift_grows_as_the_light_fails(seed):
    torch.manual_seed(seed)
    network, x, shifts = backbone(), search(), []
    adapter = pura.adapt(network, "early_bn")
    for gain in (1, 0.6, 0.3, 0.1):
        network(gain * x)
        shifts.append(adapter.signals()["shift"])
    assert shifts == sorted(set(shifts))


def test_a_wrapped_trackers_template_matches_its_first_search_region():
    class Siamese:
        def __init__(self):
            self.model = backbone()

        def init(self, image, box):
            self.template = self.model(image[..., :12, :12])

        def track(self, image):
            return self.model(image)

    tracker, dark = pura.adapt_tracker(Siamese(), method="auto"), search(0.1)
    for _ in range(2):
        tracker.init(dark, None)
        assert tracker.updates == 0
        close(tracker.template, tracker.track(dark)[..., :6, :6], 1e-5)
