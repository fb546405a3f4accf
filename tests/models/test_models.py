import argparse
import collections
import pathlib
import shutil
import sys
import types

import numpy as np
import pytest
import timm
import torch
from helpers import REFERENCE, TINY, close
from reference.seeded_checkpoint import seeded_inputs, seeded_state

from pura import PuraError
from pura.config import Config, load_config
from pura.models.checkpoint import load_weights, read_weights, save_weights
from pura.models.encoders.parts.fitter import Fitter
from pura.models.network import Network
from pura.models.score_head import precise_roi_pool
from pura_train.starting_weights import load_starting_weights


def tiny_network(**changes):
    return Network(Config.model_validate({"model": TINY["model"] | changes}).model).eval()


def save_with_foreign_objects(weights, path, monkeypatch):
    """As the authors' trainer saves: beside the weights, objects of modules that are gone on loading."""
    with monkeypatch.context() as patch:
        objects = {}
        for name, kind in (("settings", "Settings"), ("stats", "AverageMeter")):
            module = types.ModuleType(f"lib.train.admin.{name}")
            setattr(module, kind, type(kind, (), {"__module__": module.__name__}))
            for package in ("lib", "lib.train", "lib.train.admin", module.__name__):
                patch.setitem(sys.modules, package, module)
            objects[name] = getattr(module, kind)()
            objects[name].history = [0.5, np.float64(2), argparse.Namespace(env=pathlib.PurePosixPath("data"))]
        stats = collections.OrderedDict(train=collections.OrderedDict(loss=objects["stats"]))
        module.EasyDict = type("EasyDict", (dict,), {"__module__": module.__name__})
        objects["settings"].cfg = module.EasyDict(lr=1, groups=collections.defaultdict(list, first=[1]))
        objects["settings"].cfg.recent = collections.deque([1, 2])
        torch.save({"net": weights, "settings": objects["settings"], "stats": stats, "epoch": 5}, path)


@torch.no_grad()
def test_vitb_256_matches_the_published_architecture(tmp_path, monkeypatch):
    save_with_foreign_objects(seeded_state(), tmp_path / "PURA.pth.tar", monkeypatch)
    network, inputs = Network(load_config("vitb_256").model).eval(), seeded_inputs()
    load_weights(network, tmp_path / "PURA.pth.tar")
    (tmp_path / "PURA.pth.tar").unlink()
    first, online = (
        network.encoder.embed(inputs[name], torch.ones(1, 2, 2)) for name in ("template", "online_template")
    )
    maps, features = network(first, online, inputs["search"])
    logits = network.score(features, maps.best_box())[0]
    found = {"score_map": maps.score, "size_map": maps.size, "offset_map": maps.offset, "box": maps.best_box()}
    expected = np.load(REFERENCE / "released_forward.npz")
    for name, value in (found | {"logit_visible": logits[0], "logit_thermal": logits[1]}).items():
        close(value.flatten(), expected[name].ravel(), 2e-4)


def test_a_checkpoint_runs_no_code(tmp_path):
    class Touch:
        def __reduce__(self):
            return shutil.copy, (__file__, str(tmp_path / "ran"))

    torch.save({"net": {"weight": torch.ones(1)}, "settings": Touch()}, tmp_path / "trap.pth.tar")
    allowed = torch.serialization.get_safe_globals()
    assert list(read_weights(tmp_path / "trap.pth.tar")) == ["weight"]
    assert not (tmp_path / "ran").exists() and set(torch.serialization.get_safe_globals()) == set(allowed)


@pytest.mark.parametrize("name", ["cut.safetensors", "cut.pth.tar"])
def test_a_cut_checkpoint_is_named(tmp_path, name):
    save = (
        save_weights if name.endswith("safetensors") else lambda network, path: torch.save(network.state_dict(), path)
    )
    save(tiny_network(), tmp_path / name)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:5000])
    with pytest.raises(PuraError, match=name):
        read_weights(tmp_path / name)


@pytest.mark.parametrize("changes", [{"width": 64}, {"depth": 1}, {"depth": 3}])
def test_another_architecture_is_an_error(tiny, changes):
    with pytest.raises(PuraError, match="another architecture"):
        load_weights(tiny_network(**changes), tiny.with_suffix(".safetensors"))


def test_training_starts_from_an_ostrack_file(tmp_path, monkeypatch):
    donor, network = tiny_network(), tiny_network()
    weights = {f"backbone.{key}": value for key, value in donor.encoder.backbone.state_dict().items()}
    weights |= {"backbone.cls_token": torch.ones(1), "box_head.conv1_ctr.0.weight": donor.box_head.center[0][0].weight}
    save_with_foreign_objects(weights, tmp_path / "OSTrack.pth.tar", monkeypatch)
    loaded = load_starting_weights(network, str(tmp_path / "OSTrack.pth.tar"))
    assert len(loaded) == len(weights) - 1 and "encoder.fusion.0.weight" not in loaded
    assert all(torch.equal(network.state_dict()[key], donor.state_dict()[key]) for key in loaded)


def test_training_starts_from_a_timm_vit(monkeypatch):
    vit = timm.create_model("vit_tiny_patch16_224", embed_dim=32, depth=2, num_heads=2, num_classes=0)
    monkeypatch.setattr(timm, "create_model", lambda *arguments, **options: vit)
    backbone = (network := tiny_network()).encoder.backbone
    loaded = load_starting_weights(network, "vit_tiny_patch16_224")
    assert loaded == {f"encoder.backbone.{key}" for key in backbone.state_dict()}
    grid = vit.pos_embed[:, 1:].unflatten(1, (14, 14)).permute(0, 3, 1, 2)
    close(backbone.pos_embed_x, torch.nn.functional.interpolate(grid, 4, mode="bicubic").flatten(2).mT, 1e-6)


@pytest.mark.parametrize("corners", [(1.3, 0.6, 4.2, 3.9), (-2, 3, 2.5, 7.5), (2.1, 2.2, 2.4, 2.3)])
def test_roi_pooling_is_the_mean_of_the_interpolated_map(corners):
    maps, steps = torch.randn(1, 6, 6, 3).double(), (torch.arange(800).double() + 0.5) / 800
    x, y = (corners[axis] + steps * (corners[axis + 2] - corners[axis]) for axis in (0, 1))
    grid = torch.stack(torch.meshgrid(x, y, indexing="xy"), -1)[None] / 2.5 - 1
    dense = torch.nn.functional.grid_sample(maps.permute(0, 3, 1, 2), grid, align_corners=True)
    expected = torch.nn.functional.avg_pool2d(dense, 200).flatten(2).mT
    close(precise_roi_pool(maps, torch.tensor([corners]).double()), expected, 1e-4)


def test_the_fitters_products_are_a_cross_correlation():
    filters, search = torch.randn(1, 3, 4, 4, 5), torch.randn(1, 5, 8, 8)
    expected = torch.nn.functional.conv2d(torch.nn.functional.pad(search, (2, 1, 2, 1)), filters[0].permute(0, 3, 1, 2))
    close(Fitter(4, 8)._correlate(filters, search), expected, 1e-4)
