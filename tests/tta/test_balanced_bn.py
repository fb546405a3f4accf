import numpy as np
import pytest
import torch
from helpers import REFERENCE, close, reference_layer

import pura
from pura.tta.parts.class_statistics import Membership, UpdateAndNormalize, balanced_update, pooled
from pura.tta.parts.whole_module import Call


@pytest.mark.parametrize("case", ["g0", "g05", "cap"])
def test_matches_the_authors_layer_with_gradients(case):
    vectors = dict(np.load(REFERENCE / "balanced_bn.npz"))
    adapter = pura.adapt(
        reference_layer(vectors, "init_mean", "init_var"), "balanced_bn", gamma=vectors[f"{case}_gamma"]
    )
    for index, (x, labels, upstream) in enumerate(
        zip(*(torch.from_numpy(vectors[key]) for key in ("x", "labels", "grad_out")), strict=True)
    ):
        call = Call((x.clone().requires_grad_(),), {})
        membership = Membership(
            labels.long(), int(vectors["num_classes"]), float(vectors[f"{case}_eta"]), torch.float64
        )
        found = {"out_eval": adapter.run_as("teacher", call), "out": adapter.run_as("teacher", call, membership)}
        found["grad_x"] = torch.autograd.grad((found["out"] * upstream).sum(), call.input)[0]
        found["class_mean"], found["class_var"] = statistics = adapter.state["teacher_statistics.0"]
        found["global_mean"], found["global_var"] = pooled(statistics)
        for key, value in found.items():
            close(value, vectors[f"{case}_{key}"][index], 1e-6)


def test_a_frames_cells_weigh_one_sample_together():
    x, labels = torch.randn(1, 3, 4, 4).double(), (torch.arange(16) < 3).view(1, 4, 4).long()
    start = torch.stack([torch.zeros(2, 3), torch.ones(2, 3)]).double()
    by_cell = balanced_update(start, x, Membership(labels, 2, 0.4, x.dtype), 0)[0]
    as_samples = balanced_update(start, x.flatten(2)[0].T, Membership(labels.flatten(), 2, 0.4 / 16, x.dtype), 0)[0]
    close(by_cell, as_samples)
    close(by_cell[0, 1], 0.4 * 3 / 16 * x[0, :, 0, :3].mean(1))


@pytest.mark.parametrize("seed", range(10))
def test_variances_are_never_negative(seed):
    torch.manual_seed(seed)
    statistics, (eta, gamma) = torch.rand(2, 5, 3), torch.rand(2).tolist()
    for _ in range(20):
        x = torch.randn(6, 3, 1, 1).expand(6, 3, 2, 2) * 10 ** torch.randint(-3, 3, ())
        statistics = balanced_update(statistics, x, Membership(torch.randint(3, (6,)), 5, eta, x.dtype), gamma)[0]
        assert (statistics[1] >= 0).all()


@pytest.mark.parametrize(
    ("classes", "eta", "gamma", "share", "lr"),
    [(10, 0.01, 0, 0.05, 1e-3), (100, 0.05, 0.1, 0.2, 1e-3), (1000, 0.5, 0.5, 0.4, 5e-4)],
)
def test_tribes_defaults_are_the_published_ones(classes, eta, gamma, share, lr):
    outputs = []
    for options in ({}, {"eta": eta, "gamma": gamma, "entropy_share": share, "lr": lr, "anchor_weight": 0.5}):
        torch.manual_seed(0)
        network = torch.nn.Sequential(torch.nn.BatchNorm1d(8), torch.nn.Linear(8, classes)).eval()
        network[1].weight.data *= 12
        adapter = pura.adapt(network, "tribe", **options)
        outputs.append(torch.stack([network(torch.randn(32, 8)) for _ in range(4)]))
        assert not torch.equal(adapter.state["weights.0.weight"], network[0].weight)
    assert torch.equal(*outputs)


@pytest.mark.parametrize("gamma", [0, 0.3])
@pytest.mark.parametrize(("shape", "labelled"), [((6, 3), 1), ((5, 2, 3, 2), 1), ((3, 40, 2), 1), ((2, 3, 2, 3), 3)])
def test_the_hand_written_gradient_equals_finite_differences(shape, labelled, gamma):
    x, weight, bias = (torch.randn(size).double().requires_grad_() for size in (shape, shape[1], shape[1]))
    membership = Membership(torch.randint(3, (shape[0], *shape[2:])[:labelled]), 4, 0.3, x.dtype)
    before = torch.rand(2, 4, shape[1]).double()
    assert torch.autograd.gradcheck(
        lambda *inputs: UpdateAndNormalize.apply(*inputs, before, membership, gamma, 1e-5)[0], (x, weight, bias)
    )
