"""`pura.adapt` on code that is not ours."""

import copy
import io

import pytest
import torch
from helpers import ADAPTER_CLASSES, adapt, classifier, close, images, outputs, python, trained_like
from timm.layers import BatchNormAct2d
from torch import nn
from torchvision.ops import FrozenBatchNorm2d

import pura

every_method = pytest.mark.parametrize("method", ADAPTER_CLASSES)


class OstrackFrozen(nn.Module):
    """All four are buffers, and eps is no attribute."""

    def __init__(self, width):
        super().__init__()
        for name in ("weight", "bias", "running_mean", "running_var"):
            self.register_buffer(name, torch.ones(width))

    def forward(self, x):
        return nn.functional.batch_norm(x, self.running_mean, self.running_var, self.weight, self.bias)


@pytest.mark.parametrize("method", ["pura", "bn", "adabn", "tent"])
@pytest.mark.parametrize(
    ("kind", "shape"),
    [
        (nn.BatchNorm1d, (32, 4)),
        (nn.BatchNorm1d, (2, 4, 16)),
        (nn.BatchNorm3d, (2, 4, 2, 2, 4)),
        *((kind, (2, 4, 4, 4)) for kind in (nn.SyncBatchNorm, FrozenBatchNorm2d, OstrackFrozen, BatchNormAct2d)),
    ],
)
def test_every_kind_of_batch_norm_adapts_like_the_plain_one(kind, shape, method):
    layer, plain = trained_like(kind(4)), nn.BatchNorm2d(4).eval()
    plain.load_state_dict(layer.state_dict(), strict=False)
    for one in (layer, plain):
        pura.adapt(one, method, **({"lr": 0} if method == "tent" else {}))
    for _ in range(4):
        x = torch.randn(shape) * 2 + 1
        expected = plain(x.reshape(shape[0], 4, -1, 1)).view(shape)
        close(layer(x), expected.relu() if kind is BatchNormAct2d else expected, 1e-5)


def test_layers_are_chosen_by_pattern():
    network = nn.ModuleDict({name: nn.Sequential(nn.BatchNorm2d(2), nn.BatchNorm2d(2)) for name in ("body", "head")})
    for layers, expected in (("head", ["head.0", "head.1"]), (["*.1", "body.0"], ["body.0", "body.1", "head.1"])):
        assert list(pura.adapt(copy.deepcopy(network), layers=layers).named_layers) == expected


@every_method
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_gradient_modes_and_a_direct_forward_change_nothing(method, mode):
    network, batches = classifier(), [images() for _ in range(4)]
    other = copy.deepcopy(network)
    adapt(network, method)
    with mode():
        adapter = adapt(other, method)
        other(images())
        adapter.reset()
        found = torch.stack([other.forward(x.clone()) for x in batches])
    close(found, outputs(network, batches), 1e-6)
    assert other(images()).isfinite().all()


@every_method
def test_autocast_and_conversion_keep_what_was_learnt(method):
    network, batches = classifier(), [images() for _ in range(4)]
    other = copy.deepcopy(network)
    adapt(network, method)
    adapter, expected = adapt(other, method), outputs(network, batches)
    close(outputs(other, batches[:2]), expected[:2], 1e-6)
    close(other.to(torch.float64)(batches[2].double()), expected[2], 1e-3)
    with torch.autocast("cpu", torch.bfloat16):
        close(other.float()(batches[3]).float().softmax(1), expected[3].softmax(1), 0.1)
    assert other.bfloat16()(images().bfloat16()).isfinite().all()
    assert all(value.dtype == torch.float32 for value in adapter.state.values() if value.is_floating_point())


@every_method
def test_a_copy_and_a_saved_state_go_on_alike(method):
    network, batches = classifier(), [images() for _ in range(4)]
    restored = copy.deepcopy(network)
    adapter, file = adapt(network, method), io.BytesIO()
    outputs(network, batches)
    copied = copy.deepcopy(network)
    torch.save(adapter.state_dict(), file)
    adapt(restored, method).load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    expected = outputs(network, batches)
    assert torch.equal(outputs(copied, batches), expected)
    assert torch.equal(outputs(restored, batches), expected)


@every_method
def test_reset_and_remove_undo_everything(method):
    network, batches = classifier(), [images() * 2 for _ in range(4)]
    stored, plain = copy.deepcopy(network.state_dict()), outputs(network, batches)
    attributes = [set(vars(part)) for part in network.modules()]
    adapter = adapt(network, method)
    first = outputs(network, batches)
    assert torch.equal(first, plain) == (method == "none")
    torch.testing.assert_close(network.state_dict(), stored, rtol=0, atol=0)
    adapter.reset()
    assert adapter.updates == 0
    assert torch.equal(outputs(network, batches), first)
    adapter.remove()
    assert torch.equal(outputs(network, batches), plain)
    assert [set(vars(part)) for part in network.modules()] == attributes
    assert all(value.requires_grad and value.grad is None for value in network.parameters())


@every_method
@pytest.mark.parametrize("seed", range(3))
def test_after_any_bad_frames_a_good_one_gives_a_finite_output(method, seed):
    torch.manual_seed(seed)
    network, same = classifier(), images()
    adapt(network, method)
    bad = [same, same * 0, same * 0 + 7, same * 1e12, same * 1e19, same * 1e38, same * torch.nan, same / 0, same[:1]]
    for index in torch.randperm(len(bad)).tolist():
        for _ in range(1 + 3 * (seed > 0)):
            network(bad[index])
        assert network(images()).isfinite().all()


@pytest.mark.parametrize("method", sorted(ADAPTER_CLASSES.keys() - {"eata"}))
def test_one_value_a_channel(method):
    network, x = trained_like(nn.Sequential(nn.BatchNorm1d(4), nn.Linear(4, 3))), torch.randn(1, 4)
    plain = network(x).softmax(1)
    adapt(network, method)
    first = network(x).softmax(1)
    assert all(network(torch.randn(1, 4)).isfinite().all() for _ in range(8))
    if method not in ("cotta", "petal"):  # which answer with their mean over augmented views
        close(first, plain, 1e-6)


class Siamese(nn.Module):
    def __init__(self):
        super().__init__()
        self.shared, self.template_only = nn.BatchNorm2d(3), nn.BatchNorm2d(3)
        self.register_buffer("template", torch.rand(1, 3, 3, 3))

    def forward(self, search):
        return {"logits": nn.functional.conv2d(self.shared(search), self.template_only(self.shared(self.template)))}


@pytest.mark.parametrize(
    "method", [name for name, method in ADAPTER_CLASSES.items() if method.traits.suits_trackers and name != "none"]
)
def test_a_layer_that_runs_twice_and_one_that_sees_a_constant_template(method):
    network = Siamese().eval()
    adapter = adapt(network, method)
    assert all(network(search=images(1) * 9)["logits"].isfinite().all() for _ in range(12))
    assert adapter.updates > 0


@pytest.mark.parametrize("method", ["tent", "cotta", "tribe"])
def test_no_gradient_reaches_what_made_the_input(method):
    network, x, reached = classifier(), images().requires_grad_(), []
    x.register_hook(reached.append)
    adapter = adapt(network, method)
    assert not network(x * 1).requires_grad
    assert adapter.updates == 1
    assert not reached


@pytest.mark.parametrize(
    ("module", "options", "message"),
    [
        (nn.Linear(2, 2), {}, "no BatchNorm layer"),
        (nn.BatchNorm2d(2, track_running_stats=False), {}, "no BatchNorm layer"),
        (classifier(), {"layers": "neck"}, "no BatchNorm layer matches 'neck'"),
        (classifier(), {"method": "prua"}, "did you mean 'pura'"),
        (classifier(), {"intervall": 3}, "did you mean 'interval'"),
        (classifier(), {"momentum": 2}, "momentum: .* less than or equal to 1"),
        (classifier(), {"interval": 2.5}, "interval: .* integer"),
        (classifier(), {"method": "eata"}, "clean"),
        (nn.BatchNorm2d(2, affine=False), {"method": "tent"}, "no scale or shift"),
    ],
)
def test_mistakes_are_named_and_leave_the_module_alone(module, options, message):
    with pytest.raises(pura.PuraError, match=message):
        pura.adapt(module, **options)
    assert not any("forward" in vars(part) for part in module.modules())


def test_a_second_adapter_and_a_foreign_state_are_refused():
    network = classifier()
    adapter = pura.adapt(network)
    with pytest.raises(pura.PuraError, match="already adapted"):
        pura.adapt(network, "bn")
    with pytest.raises(pura.PuraError, match="another method"):
        adapter.load_state_dict(pura.adapt(classifier(), "adabn").state_dict())
    with pytest.raises(pura.PuraError, match="newer"):
        adapter.load_state_dict(adapter.state_dict() | {"format": 99})


def test_the_plugin_loads_neither_timm_nor_opencv():
    code = "import sys, pura, torch; pura.adapt(torch.nn.BatchNorm2d(1)); print({'timm', 'cv2'} & set(sys.modules))"
    assert python("-c", code).strip() == "set()"
