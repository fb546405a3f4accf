import argparse
import collections
import pathlib
import shutil
import sys
import types

import numpy as np
import pytest
import torch
from helpers import REFERENCE, TINY, close
from reference.seeded_checkpoint import seeded_inputs, seeded_state

from pura import PuraError
from pura.config import Config, load_config
from pura.models.checkpoint import load_weights, read_weights, save_weights
from pura.models.encoders.parts.colors import ColorModel
from pura.models.encoders.parts.correlation import Correlation
from pura.models.network import Network
from pura.models.score_head import precise_roi_pool
from pura.models.torch_files import read_torch_file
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
@pytest.mark.slow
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


def test_a_checkpoint_runs_no_code(tmp_path, monkeypatch):
    class Touch:
        def __reduce__(self):
            return shutil.copy, (__file__, str(tmp_path / "ran"))

    torch.save({"net": {"weight": torch.ones(1)}, "settings": Touch()}, tmp_path / "trap.pth.tar")
    monkeypatch.delattr(torch, "load")  # which runs code before torch 2.6, whatever it is told
    assert list(read_weights(tmp_path / "trap.pth.tar")) == ["weight"]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("zipped", [True, False])
def test_torch_files_read_as_torch_reads_them(tmp_path, zipped):
    base = torch.randn(4, 6)
    content = {
        "views": [base.T, base[1:, ::2], base[2, 3]],
        "empty": torch.zeros(0, 2),
        "plain": (1, 2.5, "three", None),
    }
    content["types"] = {str(kind): base.to(kind) for kind in (torch.half, torch.bfloat16, torch.long, torch.bool)}
    content["state"] = torch.nn.BatchNorm1d(2).state_dict(keep_vars=True)
    torch.save(content, tmp_path / "all.pth", _use_new_zipfile_serialization=zipped)
    found = read_torch_file(tmp_path / "all.pth")
    assert found.pop("plain") == content.pop("plain")
    torch.testing.assert_close(found, content, rtol=0, atol=0)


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
    assert len(loaded) == len(weights) - 1
    assert "encoder.fusion.0.weight" not in loaded
    assert all(torch.equal(network.state_dict()[key], donor.state_dict()[key]) for key in loaded)


@pytest.mark.parametrize("corners", [(1.3, 0.6, 4.2, 3.9), (-2, 3, 2.5, 7.5), (2.1, 2.2, 2.4, 2.3)])
def test_roi_pooling_is_the_mean_of_the_interpolated_map(corners):
    maps, steps = torch.randn(1, 6, 6, 3).double(), (torch.arange(800).double() + 0.5) / 800
    x, y = (corners[axis] + steps * (corners[axis + 2] - corners[axis]) for axis in (0, 1))
    grid = torch.stack(torch.meshgrid(x, y, indexing="xy"), -1)[None] / 2.5 - 1
    dense = torch.nn.functional.grid_sample(maps.permute(0, 3, 1, 2), grid, align_corners=True)
    expected = torch.nn.functional.avg_pool2d(dense, 200).flatten(2).mT
    close(precise_roi_pool(maps, torch.tensor([corners]).double()), expected, 1e-4)


@pytest.mark.parametrize(("filter_side", "map_side"), [(4, 8), (16, 32), (6, 10), (12, 8)])
def test_correlating_by_spectra_is_a_plain_cross_correlation(filter_side, map_side):
    filters = torch.randn(2, 3, 5, filter_side, filter_side) * 4 / filter_side  # responses as large at every side
    maps = torch.randn(2, 5, map_side, map_side)
    padded = torch.nn.functional.pad(maps, (filter_side // 2, filter_side // 2 - 1) * 2)
    expected = torch.stack([torch.nn.functional.conv2d(padded[row], filters[row]) for row in range(2)])
    close(Correlation(filter_side, map_side)(filters.permute(0, 3, 2, 1, 4), maps), expected, 1e-4)


@torch.no_grad()
def test_a_lone_stream_in_a_training_batch_is_encoded_as_when_tracking():
    encoder, present = Network(load_config("small").model).eval().encoder, torch.tensor([[True, False], [True, True]])
    template, search, size = torch.randn(2, 6, 64, 64), torch.randn(2, 6, 128, 128), torch.full((2, 2, 2), 0.5)
    both = encoder.embed(template, size, present)
    for row, streams in enumerate((1, 2)):
        one = encoder.embed(template[row, None, : 3 * streams], size[row, None, :streams])
        close(
            encoder(both, both, search).fused[row], encoder(one, one, search[row, None, : 3 * streams]).fused[0], 1e-4
        )


def test_the_colour_model_tells_the_targets_colour_from_its_surroundings():
    template, search, colors = torch.zeros(1, 3, 64, 64), torch.zeros(1, 3, 32, 32), ColorModel()
    template[:, 0, 16:48, 16:48] = search[:, 0, :8, :8] = search[:, 2, -8:, -8:] = 2
    likelihood = colors(colors.table(template, torch.full((1, 2), 0.5))[:, None], search)[0].mean(0)
    close(likelihood.diagonal(), [1, -1, -1, 0], 0.03)
