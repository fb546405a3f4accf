"""Training from the hub's transformers and from more kinds of data, and the tracker that came of it."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import safetensors.torch
import timm
import torch
import yaml
from helpers import ROOT, TINY, close, require_backbone
from timm.layers import resample_abs_pos_embed
from torch.nn import functional

import pura
from pura.config import Config, Source, load_config
from pura.datasets.synthetic import generate
from pura.models.checkpoint import read_weights, save_weights
from pura.models.encoders.parts.frozen_vit import FrozenVit
from pura.models.encoders.parts.ridge import ridge_filters
from pura.models.features import Template
from pura.models.network import Network
from pura.models.pretrained_vit import load_vit
from pura.parameter.trained import TrainedWeights
from pura.scoring.metrics import overlap
from pura_train.cli import main
from pura_train.data.far_frames import FarItem
from pura_train.data.kinds.registry import KINDS
from pura_train.data.sampler import Sampler
from pura_train.data.sources import gather
from pura_train.experiment import load_experiment
from pura_train.low_rank import add_low_rank, merge_low_rank
from pura_train.starting_weights import load_starting_weights

STAGE = {"epochs": 1, "samples_per_epoch": 4, "batch_size": 2, "lr": 0.01}


def timm_folder(architecture="vit_small_patch14_reg4_dinov2", **more):
    arguments = {"img_size": 56, "embed_dim": 24, "depth": 2, "num_heads": 2, "patch_size": 14, **more}
    vit = timm.create_model(architecture, num_classes=0, **arguments).eval()
    for value in vit.parameters():
        value.data.normal_(0, 0.3)
    Path("vit").mkdir()
    safetensors.torch.save_file(vit.state_dict(), "vit/model.safetensors")
    Path("vit/config.json").write_text(json.dumps({"architecture": architecture, "model_args": arguments}))
    Path("mine.yaml").write_text(yaml.safe_dump(TINY | {"train": TINY["train"] | {"stage1": STAGE, "stage2": STAGE}}))
    return vit


def test_layer_scale_registers_and_the_patch_size_come_along():
    vit, config = timm_folder(), load_experiment("mine.yaml", "vit", [])[1]
    backbone = (network := Network(config.model).eval()).encoder.backbone
    assert load_starting_weights(network, "vit") == {f"encoder.backbone.{key}" for key in backbone.state_dict()}
    image = torch.randn(1, 3, 56, 56)
    tokens = torch.cat([backbone.registers, backbone.patch_embed(image) + backbone.pos_embed_x], 1)
    close(backbone.norm(torch.nn.Sequential(*backbone.blocks)(tokens)), vit.forward_features(image), 1e-4)
    grid = vit.pos_embed.unflatten(1, (4, 4)).permute(0, 3, 1, 2)
    close(backbone.pos_embed_z, functional.interpolate(grid, 2, mode="bicubic").flatten(2).mT, 1e-6)


def test_the_first_blocks_are_taken_and_training_goes_on_at_larger_crops():
    vit = timm_folder()
    network = Network(load_experiment("mine.yaml", "vit", ["model.depth=1"])[1].model)
    load_starting_weights(network, "vit")
    (block,) = network.encoder.backbone.blocks
    assert torch.equal(block.mlp.fc1.weight, vit.blocks[0].mlp.fc1.weight)

    save_weights(network, Path("first.safetensors"))
    larger = Network(network.config.model_copy(update={"search_size": 112}))
    load_starting_weights(larger, "first.safetensors")
    grid = network.encoder.backbone.pos_embed_x.unflatten(1, (4, 4)).permute(0, 3, 1, 2)
    close(larger.encoder.backbone.pos_embed_x, functional.interpolate(grid, 8, mode="bicubic").flatten(2).mT, 1e-6)


def test_a_tensor_that_cannot_be_used_is_an_error():
    timm_folder(qk_norm=True)
    with pytest.raises(pura.PuraError, match="it also holds encoder.backbone.blocks.0.attn.[qk]_norm"):
        load_starting_weights(Network(load_experiment("mine.yaml", "vit", [])[1].model), "vit")
    scaled = Network(load_config("mine.yaml", ["model.layer_scale=true"]).model)
    torch.save({"model": "a name", "state_dict": scaled.state_dict()}, "scaled.pth")
    with pytest.raises(pura.PuraError, match="model.layer_scale=true"):
        load_starting_weights(Network(load_config("mine.yaml").model), "scaled.pth")


def test_merged_low_rank_updates_give_the_same_output():
    add_low_rank(network := Network(Config.model_validate(TINY).model).eval(), 2)
    for name, value in network.named_parameters():
        value.data += 0.1 * (".up." in name)
    template, search = Template(torch.randn(1, 2, 4, 32), None), torch.randn(1, 6, 64, 64)
    before = network(template, template, search)[0].boxes()
    merge_low_rank(network)
    close(network(template, template, search)[0].boxes(), before, 1e-5)
    assert network.state_dict().keys() == Network(network.config).state_dict().keys()


def test_low_rank_training_takes_more_epochs_and_its_weights_track(generated, capsys):
    vit = timm_folder()
    command = ["--config", "mine.yaml", "--init", "vit", "--data_dir", str(generated), "--set", "train.lora_rank=2"]
    assert main(command) == 0
    assert main([*command, "train.stage1.epochs=2"]) == 0
    assert "stage 1: 2 of 4 steps are already done" in capsys.readouterr().err
    weights = read_weights(TrainedWeights("mine", Path("output")).final(2))
    update = weights["encoder.backbone.blocks.0.attn.qkv.weight"] - vit.blocks[0].attn.qkv.weight
    assert torch.linalg.matrix_rank(update, atol=1e-5) == 2
    assert torch.equal(weights["encoder.backbone.blocks.0.ls1.gamma"], vit.blocks[0].ls1.gamma)
    assert pura.load_tracker("mine.yaml").target.model.patch_size == 14
    cosine = [*command[:-2], "--save_dir", "cosine", "--stage", "1", "--set", "train.stage1.schedule=cosine"]
    assert [main(cosine), main([*cosine, "train.stage1.epochs=2"])] == [
        0,
        1,
    ]
    assert "cannot be stretched" in capsys.readouterr().err


def test_the_frozen_vit_is_dinov2s_first_blocks():
    require_backbone()
    vit, image = load_vit("facebook/dinov2-small", ""), torch.randn(1, 3, 56, 56)
    tokens = torch.cat([vit.cls_token, vit.patch_embed.proj(image).flatten(2).mT], 1) + resample_abs_pos_embed(
        vit.pos_embed, [4, 4]
    )
    frozen = FrozenVit("facebook/dinov2-small", 2, (4,))
    close(frozen(image), functional.layer_norm(vit.blocks[:2](tokens)[:, 1:], [384]), 1e-3)
    assert not frozen.state_dict()


def test_a_backbone_that_cannot_be_had_is_one_line(pura_command, generated, monkeypatch):
    def offline(*arguments, **options):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    footage = "--visible", generated / "corner" / "visible", "--box", "9,9,30,30"
    pura_command(
        "track", "--config", "base", *footage, "--set", "model.backbone=some/other", fails="into a folder, and give"
    )


def test_the_ridge_filter_solves_its_regression():
    features = functional.normalize(torch.randn(1, 64, 384) + 0.7, dim=2)
    position = torch.stack(torch.meshgrid(*[torch.arange(-4.0, 4)] * 2, indexing="xy")).flatten(1)
    inside = (position.abs() <= 1).all(0).float()
    expected = torch.linalg.solve(features[0].T @ features[0] + 0.3 * torch.eye(384), features[0].T @ inside)
    close(ridge_filters(features, torch.full((1, 2), 3 / 8), position)[0, 0], expected, 1e-3)


@pytest.mark.parametrize("streams", [1, 2])
@pytest.mark.slow
def test_base_is_small_to_ship_and_tracks(streams):
    require_backbone()
    assert (ROOT / "pretrained" / "base.safetensors").stat().st_size < 15e6
    tracker, (first, *rest) = pura.load_tracker("base"), list(generate(60, 0))[:4]
    tracker.initialize(pura.join_modalities(first[0], first[1] if streams == 2 else None), {"init_bbox": first[2]})
    for visible, thermal, box in rest:
        result = tracker.track(pura.join_modalities(visible, thermal if streams == 2 else None))
        assert overlap(np.array(result["target_bbox"]), box) > 0.65
        assert not result["lost"]


@pytest.fixture
def stills():
    """A bright square on dark grain, labelled in every format."""
    for folder in ("JPEGImages", "Masks", "Annotations"):
        Path("data", folder).mkdir(parents=True)
    coco = {"images": [], "annotations": []}
    for index in range(4):
        mask = cv2.rectangle(np.zeros((100, 140), np.uint8), (40, 30), (79, 59), 255, -1)
        grain = np.random.default_rng(index).integers(0, 60, (100, 140, 3), np.uint8)
        cv2.imwrite(f"data/JPEGImages/n1_{index}.jpg", grain + (mask[..., None] > 0) * np.uint8(190))
        cv2.imwrite(f"data/Masks/n1_{index}.png", mask)
        corners = "<xmin>41</xmin><ymin>31</ymin><xmax>80</xmax><ymax>60</ymax>"
        Path(f"data/Annotations/n1_{index}.xml").write_text(
            f"<annotation><filename>C:\\photos\\n1_{index}.JPG</filename><object><bndbox>{corners}</bndbox></object></annotation>"
        )
        coco["images"].append({"id": index, "file_name": f"JPEGImages/n1_{index}.jpg", "width": 140, "height": 100})
        coco["annotations"].append({"image_id": index, "bbox": [40, 30, 40, 30]})
    Path("data/instances.json").write_text(json.dumps(coco))


@pytest.mark.parametrize("kind", ["coco", "voc", "masks"])
def test_each_kind_of_still_gives_its_box_and_its_stream(stills, kind):
    if kind != "masks":
        shutil.rmtree("data/Masks")
    data = Config().data.model_copy(update={"sources": [Source(kind=kind, stream="thermal")]})
    ((pool,), _), rng = gather(Path("data"), data), np.random.default_rng(0)
    view = pool.items[0].clip(rng, data, False).first
    assert len(pool.items) == 4
    assert view.paths[0] is None
    assert view.paths[1].suffix == ".jpg"
    close(view.box * [140, 100, 140, 100], [40, 30, 40, 30])


def test_voc_finds_its_images_beside_masks_of_the_same_names(stills):
    data = Config().data.model_copy(update={"sources": [Source(kind="voc")]})
    assert [item.paths[0].parent.name for item in gather(Path("data"), data)[0][0].items] == ["JPEGImages"] * 4


def test_a_pasted_object_lies_in_its_box_and_samples_repeat(stills):
    config = load_config("small", ["data.sources=[{kind: pasted}]", "data.augment={brightness: 0}"])
    sampler, inside = Sampler(gather(Path("data"), config.data)[0], config, 0, (0,)), []
    for sample in (one for one in map(sampler.__getitem__, range(30)) if one.clear):
        x, y = (sample.box[:2] * 128).int()
        inside.append(sample.search[y, x, :3].float().mean() > 100)
    assert np.mean(inside) > 0.8
    assert torch.equal(sampler[3].search, sampler[3].search)


def test_a_preview_is_drawn_and_a_damaged_label_file_is_named(stills, capsys):
    command = [
        "--config",
        "small",
        "--data_dir",
        "data",
        "--preview",
        "--set",
        "data.sources=[{kind: voc}, {kind: pasted}]",
    ]
    assert main(command) == 0
    assert cv2.imread("samples.jpg").shape[1] > 1000
    assert not Path("output").exists()
    Path("data/Annotations/n1_2.xml").write_text("<annotation>")
    assert main(command) == 1
    assert "n1_2.xml: damaged" in capsys.readouterr().err


def test_far_frames_are_far_from_their_templates_and_are_reported(generated, capsys):
    item, rng = gather(generated / "bridge", Config().data)[0][0].items[0], np.random.default_rng(0)
    for clip in (FarItem(item).clip(rng, None, False) for _ in range(20)):
        assert abs(int(clip.first.paths[0].stem[:5]) - int(clip.search.paths[0].stem[:5])) >= 4
    Path("mine.yaml").write_text(
        yaml.safe_dump(TINY | {"data": {"holdout": 0.4}, "train": TINY["train"] | {"stage1": STAGE, "far_frames": 2}})
    )
    assert main(["--config", "mine.yaml", "--data_dir", str(generated), "--stage", "1"]) == 0
    assert capsys.readouterr().err.count("far frames: loss") == 2


def test_key_points_beside_the_instances_take_no_object_away(stills):
    coco = json.loads(Path("data/instances.json").read_text())
    Path("data/person_keypoints.json").write_text(json.dumps(coco))
    coco["annotations"].append({"image_id": 0, "bbox": [70, 10, 56, 50]})
    Path("data/instances.json").write_text(json.dumps(coco))
    boxes = {item.paths[0].name: item.boxes for item in KINDS["coco"].read(Path("data"), Source(kind="coco"))}
    close(sorted((boxes["n1_0.jpg"] * [140, 100, 140, 100]).tolist()), [[40, 30, 40, 30], [70, 10, 56, 50]], 1e-4)


def test_voc_counts_pixels_from_one_with_both_ends():
    cv2.imwrite("a.jpg", np.zeros((100, 200, 3), np.uint8))
    box = "<bndbox><xmin>1</xmin><ymin>11</ymin><xmax>50</xmax><ymax>60</ymax></bndbox>"
    Path("a.xml").write_text(f"<annotation><filename>a.jpg</filename><object>{box}</object></annotation>")
    (item,) = KINDS["voc"].read(Path(), Source(kind="voc"))
    close(item.boxes * [200, 100, 200, 100], [[0, 10, 50, 50]], 1e-4)


def test_other_weights_under_the_pinned_backbones_name_are_refused(monkeypatch):
    cached = Path("hub/dinov2/snapshots/revision/model.safetensors")
    cached.parent.mkdir(parents=True)
    safetensors.torch.save_file({"other": torch.ones(1)}, cached)
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *arguments, **options: str(cached))
    with pytest.raises(pura.PuraError, match="not the weights of .* delete the folder hub/dinov2,"):
        load_vit("facebook/dinov2-small", "")
