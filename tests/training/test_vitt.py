"""What `vitt` adds to the paper's network and its training: a lone stream, and the Muon optimiser."""

import copy

import pytest
import torch
from helpers import TINY, close

from pura.config import Model
from pura.models.network import Network
from pura_train.muon import Muon, orthogonalized


def maps_of(network, template, search, **present):
    embedded = network.encoder.embed(template, torch.ones(len(template), template.shape[1] // 3, 2), **present)
    return network(embedded, embedded, search)[0].logits


def test_two_streams_give_the_papers_network_and_a_mixed_batch_gives_each_sample_its_own():
    paper = Network(Model(**TINY["model"])).eval()
    network = Network(Model(**TINY["model"], encoder="vit_any")).eval()
    network.load_state_dict(paper.state_dict())
    template, search = torch.randn(3, 6, 32, 32), torch.randn(3, 6, 64, 64)
    pairs = maps_of(network, template, search)
    close(pairs, maps_of(paper, template, search), 1e-6)

    lone = maps_of(network, template[:, :3], search[:, :3])
    mixed = maps_of(network, template, search, present=torch.tensor([[True, True], [True, False], [True, True]]))
    close(mixed, torch.stack([pairs[0], lone[1], pairs[2]]), 1e-5)


@pytest.mark.parametrize("shape", [(32, 96), (80, 40)])
def test_orthogonalizing_keeps_the_singular_vectors_and_evens_the_values(shape):
    matrix = torch.randn(shape, dtype=torch.float64)
    u, _, vh = torch.linalg.svd(matrix, full_matrices=False)
    core = u.T @ orthogonalized(matrix) @ vh.T
    close(core, core.diag().diag())
    assert core.diag().min() > 0.6
    assert core.diag().max() < 1.25


def test_muon_leaves_vectors_to_adamw_and_resumes():
    layer = torch.nn.Linear(32, 32)
    twin, x = copy.deepcopy(layer), torch.randn(64, 32)

    def step(module, optimizer):
        (module(x) * x).sum().backward()
        optimizer.step()
        optimizer.zero_grad()

    muon = Muon(layer.parameters(), lr=0.01)
    step(layer, muon)
    step(twin, torch.optim.AdamW(twin.parameters(), lr=0.01))
    close(layer.bias, twin.bias, 1e-7)
    assert not torch.allclose(layer.weight, twin.weight)

    twin.load_state_dict(layer.state_dict())
    resumed = Muon(twin.parameters(), lr=0.01)
    resumed.load_state_dict(copy.deepcopy(muon.state_dict()))
    step(layer, muon)
    step(twin, resumed)
    assert torch.equal(layer.weight, twin.weight)
