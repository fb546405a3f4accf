"""A frame's maps, and the adapted layers' statistics."""

from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import close, engine_of

import pura
from pura.datasets.synthetic import generate

MADE = list(generate(40, seed=1))[:5]
FRAMES = [pura.join_modalities(visible, thermal) for visible, thermal, _ in MADE]


def follow(tracker, count=5):
    tracker.initialize(FRAMES[0], {"init_bbox": MADE[0][2]})
    return [tracker.track(frame)["target_bbox"] for frame in FRAMES[1:count]]


def test_looking_changes_no_box_and_the_peak_lies_in_the_box():
    tracker = pura.load_tracker("small", "pura")
    inspector = pura.Inspector(tracker)
    assert follow(inspector) == follow(tracker)
    maps = inspector.maps
    row, column = np.unravel_index(maps.score.argmax(), maps.score.shape)
    x, y, w, h = maps.box / 8
    assert x < column < x + w
    assert y < row < y + h
    close(maps.gates["visible"] + maps.gates["thermal"], np.ones((16, 16)), 1e-5)
    assert maps.crops["thermal"].shape == (128, 128, 3)
    assert not maps.attention


def test_statistics_over_time_follow_puras_update(tiny):
    tracker = pura.load_tracker(tiny, "pura_update:momentum=0.2")
    inspector = pura.Inspector(tracker)
    follow(inspector)
    assert list(inspector.statistics) == list(tracker.adapter.named_layers)
    for name, frames in inspector.statistics.items():
        layer = tracker.adapter.named_layers[name]
        mean, variance = layer.running_mean.numpy(), layer.running_var.numpy()
        assert len(frames) == 4
        for found in frames:
            mean = 0.8 * mean + 0.2 * found.input_mean
            variance = 0.8 * variance + 0.2 * found.input_variance * 16 / 15
            close(found.mean, mean, 1e-3)
            close(found.variance, variance, 1e-3)


def test_attention_is_that_of_the_first_templates_middle_cells(tiny):
    tracker = pura.load_tracker(tiny, "none", overrides=["test.pack_weights=false"])
    expected = []

    def attend(block, inputs):
        projected = block.norm1(inputs[0][0]) @ block.attn.qkv.weight.T + block.attn.qkv.bias
        query, key, _ = projected.view(-1, 3, 2, 16).unbind(1)
        weights = (torch.einsum("qhc,khc->hqk", query, key) / 4).softmax(2)
        from_templates = weights[:, :8].mean((0, 1))
        expected.append(torch.stack([from_templates[8:24], from_templates[24:40]]))

    for block in engine_of(tracker).network.encoder.backbone.blocks:
        block.register_forward_pre_hook(attend)
    inspector = pura.Inspector(tracker)
    follow(inspector, 2)
    close(np.stack(list(inspector.maps.attention.values())), torch.stack(expected).mean(0).view(2, 4, 4), 1e-6)


def test_another_tracker_is_refused():
    with pytest.raises(pura.PuraError, match="load_tracker"):
        pura.Inspector(object())


def test_show_draws_the_maps(pura_command, tiny, generated):
    command = "show", "--dataset", "rgbt234", "--data_dir", generated, "--sequence", "corner", "--config", tiny
    pura_command(*command, "--maps", "--frames", 2, 6)
    assert Path("output/pictures/corner_maps.pdf").read_bytes().startswith(b"%PDF")
    pura_command(*command, "--maps", "--frames", 1, fails="--frames from 2 to 6")
    pura_command(*command, fails="add --maps")
