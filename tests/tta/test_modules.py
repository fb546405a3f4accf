"""The plugin never changes the module that it adapts."""

import copy
import io
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from helpers import ADAPTER_CLASSES, adapt, classifier, close, images, outputs, trained_like
from torch import nn

import pura

every_method = pytest.mark.parametrize("method", ADAPTER_CLASSES)


class Tokens(nn.BatchNorm1d):
    def forward(self, x):
        return super().forward(x.mT).mT


class FusedRelu(nn.BatchNorm1d):
    def forward(self, x, slope=0):
        return nn.functional.leaky_relu(super().forward(x), slope)


class SpeltOutRelu(nn.BatchNorm1d):
    def forward(self, x):
        return ((x - self.running_mean[:, None]) / self.running_var[:, None].sqrt()).relu()


class OffsetWeight(nn.BatchNorm1d):
    def forward(self, x):
        return nn.functional.batch_norm(x, self.running_mean, self.running_var, self.weight + 1, self.bias)


@pytest.mark.parametrize("kind", [Tokens, FusedRelu])
def test_a_subclass_keeps_its_own_forward(kind):
    layer, x = trained_like(kind(4)), torch.randn(2, 4, 4)
    expected, by_batch = layer(x), copy.deepcopy(layer).train()(x)
    stored, adapter = copy.deepcopy(layer.state_dict()), pura.adapt(layer, momentum=0)
    close(layer(x), expected, 1e-6)
    adapter.remove()
    pura.adapt(layer.train(), "bn")
    close(layer(x), by_batch, 1e-5)
    torch.testing.assert_close(layer.state_dict(), stored, rtol=0, atol=0)


@pytest.mark.parametrize("kind", [SpeltOutRelu, OffsetWeight])
def test_a_subclass_that_cannot_be_followed_is_refused_by_name(kind):
    network = trained_like(nn.Sequential(nn.Identity(), kind(4)))
    pura.adapt(network)
    with pytest.raises(pura.PuraError, match=f"layer 1: {kind.__name__}"):
        network(torch.randn(2, 4, 3))


@every_method
def test_a_pickled_host_goes_on_adapting(method):
    network, batches, file = classifier(), [images() * 2 for _ in range(4)], io.BytesIO()
    adapt(network, method)
    outputs(network, batches)
    torch.save(network, file)
    copies = pickle.loads(pickle.dumps(network)), torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    expected = outputs(network, batches)
    assert all(torch.equal(outputs(one, batches), expected) for one in copies)


@every_method
def test_weights_loaded_into_the_host_become_the_source(method):
    network, other, batches = classifier(), classifier(), [images() for _ in range(4)]
    adapt(network, method)
    outputs(network, batches)
    network.load_state_dict(other.state_dict())
    adapt(other, method)
    if method in ("petal", "ttac"):  # what they were told of the source no longer holds
        with pytest.raises(pura.PuraError, match="new weights"):
            outputs(network, batches)
    else:
        assert torch.equal(outputs(network, batches), outputs(other, batches))


@every_method
def test_a_hook_fires_once_and_an_empty_batch_changes_nothing(method):
    network, fired, batches = classifier(), [], [images() for _ in range(2)]
    other = copy.deepcopy(network)
    adapt(network, method), adapt(other, method)
    network.register_forward_hook(lambda *_: fired.append(1))
    assert network(images(0)).shape == (0, 3)
    assert torch.equal(outputs(network, batches), outputs(other, batches))
    assert len(fired) == 3


@pytest.mark.parametrize("method", ["eta", "cotta"])
def test_threads_leave_the_hosts_weights_alone(method):
    network = classifier()
    own, stored = list(network.parameters()), copy.deepcopy(network.state_dict())
    adapt(network, method)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(network, [images() for _ in range(40)]))
    assert all(now is before for now, before in zip(network.parameters(), own, strict=True))
    torch.testing.assert_close(network.state_dict(), stored, rtol=0, atol=0)


class CenterHead(nn.Sequential):
    """As OSTrack's: scores after a sigmoid, then a box."""

    def forward(self, x):
        return super().forward(x).sigmoid().clamp(1e-4, 1 - 1e-4), x.new_zeros(len(x), 4)


@pytest.mark.parametrize("options", [{}, {"logits": 0, "sigmoid": True}, {"logits": lambda output: output[0].logit()}])
def test_scores_after_a_sigmoid_are_turned_back_into_logits(options):
    layers = trained_like(nn.Sequential(nn.BatchNorm2d(3), nn.Conv2d(3, 1, 1)))
    hosts, x = (CenterHead(*copy.deepcopy(layers)).eval(), layers), images(1)
    adapters = [
        pura.adapt(host, "tent", optimizer="sgd", lr=1, **more) for host, more in zip(hosts, (options, {}), strict=True)
    ]
    for host in hosts:
        host(x)
    close(*(adapter.state["weights.0.weight"] for adapter in adapters), 1e-5)


@pytest.mark.parametrize("method", ["pura", "tent", "cotta"])
def test_data_parallel_and_half_precision_work(method):
    network, x = classifier(), images()
    wrapped, half = nn.DataParallel(copy.deepcopy(network), [0]), copy.deepcopy(network).half()
    half[1].float()
    for host in (network, wrapped.eval(), half):
        adapt(host, method)
    expected = network(x)
    close(wrapped(x).cpu(), expected, 1e-4)
    close(half(x.half()).float(), expected, 0.1)


def test_backward_through_a_training_host_works_or_says_why_not():
    network = classifier().train()
    adapter = pura.adapt(network)
    (network(images()) + network(images())).sum().backward()
    assert network[0].weight.grad.any()
    adapter.remove()
    pura.adapt(network, "tent")
    with pytest.raises(pura.PuraError, match="call remove"):
        network(images()).sum().backward()


@pytest.mark.parametrize("norm", [nn.LayerNorm(4), nn.GroupNorm(2, 4)])
def test_tent_trains_layer_and_group_norms(norm):
    network = nn.Sequential(nn.Linear(5, 4), norm, nn.Linear(4, 3)).eval()
    restated = copy.deepcopy(network)
    optimizer = torch.optim.Adam(restated[1].parameters(), 0.1)
    pura.adapt(network, "tent", lr=0.1)
    for x in torch.randn(3, 8, 5):
        close(network(x), logits := restated(x), 1e-5)
        optimizer.zero_grad()
        torch.special.entr(logits.softmax(1)).sum(1).mean().backward()
        optimizer.step()


def test_a_state_with_batch_norms_alone_loads_beside_a_layer_norm():
    network = nn.Sequential(nn.LayerNorm(4), nn.BatchNorm1d(4), nn.Linear(4, 3)).eval()
    other, x = copy.deepcopy(network), torch.randn(8, 4)
    adapter = pura.adapt(network, "tent", layers="1", lr=0.1)
    network(x)
    pura.adapt(other, "tent", lr=0.1).load_state_dict(adapter.state_dict())
    close(other(x), network(x), 1e-6)


def test_a_registered_method_has_checked_options():
    @pura.register_method("Mine")
    class Mine(pura.Adapter):
        gain: float = 1

        def normalize(self, index, x):
            return self.gain * x

    pura.adapt(layer := nn.BatchNorm1d(2).eval(), "mine", gain="3")
    assert layer(torch.ones(1, 2)).tolist() == [[3, 3]]
    with pytest.raises(pura.PuraError, match="taken"):
        pura.register_method("pura")(Mine)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "fix",
    [
        torch.jit.trace,
        lambda module, x: torch.jit.script(module),
        lambda module, x: torch.export.export(module, (x,)).module(),
    ],
)
def test_a_fixed_graph_is_refused(fix):
    with pytest.raises(pura.PuraError, match="fixed graph"):
        pura.adapt(fix(classifier(), images()))
