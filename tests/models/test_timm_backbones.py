"""Convolutional timm models as the backbone of the encoder `gated`."""

import copy

import pytest
import timm
import torch
from helpers import close

from pura import PuraError
from pura.config import load_config
from pura.engine.optimize import fold_batch_norm, pack_weights
from pura.models.checkpoint import read_weights
from pura.models.encoders.parts.timm_stages import TimmStages
from pura.models.network import Network
from pura.parameter.pura import parameters
from pura_train.experiment import load_experiment
from pura_train.starting_weights import load_starting_weights

FAMILIES = [
    "mobilenetv4_conv_small",
    "tf_efficientnet_lite0",  # pads in a subclass of Conv2d
    "efficientnet_es",
    "regnety_002",
    "convnext_atto",  # has linear layers, and no BatchNorm
    "resnet10t",
]


def with_random_statistics(module):
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.running_mean.normal_(0, 0.2)
            layer.running_var.uniform_(0.5, 2)
            layer.weight.data.uniform_(0.5, 1.5)
    return module


@pytest.mark.parametrize("name", FAMILIES)
@torch.no_grad()
def test_a_folded_and_packed_backbone_gives_timms_own_features(name):
    whole = with_random_statistics(timm.create_model(name, features_only=True)).eval()
    stages = TimmStages(name)
    own = stages.stages.state_dict()
    stages.stages.load_state_dict({key: value for key, value in whole.state_dict().items() if key in own})
    assert len(own) < len(whole.state_dict())
    fold_batch_norm(stages)
    pack_weights(stages)

    images = torch.randn(2, 3, 64, 64)
    by_side = {level.shape[2]: level for level in whole(images)}
    joined, fine = stages(images)
    close(fine, by_side[16], 1e-3)
    middle, coarse = joined[:, stages.fine_channels :].split([by_side[8].shape[1], by_side[4].shape[1]], 1)
    close(middle, by_side[8], 1e-3)
    close(coarse[..., ::2, ::2], by_side[4], 1e-3)


@pytest.mark.parametrize("name", ["no_such_net", "hf-hub:timm/resnet18.a1_in1k", "vit_tiny_patch16_224", "resnet18.no"])
def test_a_model_that_cannot_serve_is_named(name):
    with pytest.raises(PuraError, match=f"{name}: .* give model.cnn a convolutional"):
        Network(load_config("small", [f"model.cnn={name}"]).model)


def test_training_changes_the_backbones_weights_and_not_its_statistics():
    stages = with_random_statistics(TimmStages("mobilenetv4_conv_small")).train()
    before = copy.deepcopy(stages)
    stages(torch.randn(2, 3, 64, 64))[0].square().mean().backward()
    assert all(value.grad.any() for value in stages.parameters())
    assert all(map(torch.equal, stages.buffers(), before.buffers()))


def test_a_timm_id_chooses_the_backbone_unless_it_is_smalls_own():
    assert load_experiment("small", "timm/regnety_002.pycls_in1k", [])[1].model.cnn == "regnety_002.pycls_in1k"
    assert load_experiment("tiny", "resnet18.a1_in1k", [])[1].model.cnn == "resnet18.a1_in1k"
    assert load_experiment("small", "resnet18.tv_in1k", [])[1].model.cnn is None


def test_another_backbone_starts_from_timms_weights_and_a_trackers_heads(monkeypatch):
    network = Network(load_config("tiny").model)
    public = TimmStages(network.config.cnn).state_dict()
    monkeypatch.setattr(network.encoder, "timm_weights", lambda name: public)
    small = parameters("small").checkpoint
    loaded = load_starting_weights(network, str(small))
    assert all(map(torch.equal, network.encoder.backbone.state_dict().values(), public.values()))
    close(network.box_head.center[0][0].weight, read_weights(small)["box_head.center.0.0.weight"], 0)
    assert {key.split(".")[1] for key in network.state_dict().keys() - loaded} == {"project", "project_fine"}


@pytest.mark.parametrize("name", ["edgenext_xx_small", "mambaout_femto"])
def test_unusual_backbones_run_as_a_tracker_packs_them(name):
    stages = TimmStages(name).requires_grad_(False)
    crop = torch.rand(1, 3, 96, 96)
    expected, _ = stages(crop)
    pack_weights(stages)
    close(stages(crop)[0], expected, 1e-3)
