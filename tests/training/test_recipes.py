"""Fine-tuning, and the recipe of the paper's authors."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from helpers import TINY, close

import pura
import pura_train.best_weights
import pura_train.cli
from pura.config import Config, load_config
from pura.datasets.synthetic import generate
from pura.models.checkpoint import read_weights
from pura.parameter.pura import parameters
from pura.parameter.trained import TrainedWeights
from pura_train.data.sampler import Sampler
from pura_train.data.sources import gather, sequences_in
from pura_train.experiment import load_experiment

SHORT = {"epochs": 3, "samples_per_epoch": 4, "batch_size": 4}


def test_starting_from_small_fine_tunes_unless_the_user_says_otherwise():
    weights = str(parameters("small").checkpoint)
    for name, init in ((None, "Small"), (None, weights), ("small", weights)):
        found, config = load_experiment(name, init, ["train.stage1.epochs=9"])
        assert (found, config.train.init) == ("small", weights)
        assert (config.train.stage1.lr, config.train.stage1.epochs) == (2e-4, 9)
    for init, overrides in ((None, []), ("small", ["finetune={}"])):
        assert load_experiment("small", init, overrides)[1].train.stage1 == load_config("small").train.stage1


@pytest.mark.parametrize(("scores", "kept"), [([0.5, 0.505, 0.4, 0.3], 0), ([0.5, 0.6, 0.7, 0.65], 2)])
def test_the_weights_that_track_best_are_kept_also_over_an_interruption(generated, tiny, monkeypatch, scores, kept):
    def success(targets, sequence):
        if len(seen) == 3 and not stops:
            stops.append((yield from usual(targets, sequence)))
            raise KeyboardInterrupt
        seen.append(
            {
                name.replace("plain.", ""): value.clone()
                for name, value in targets.slots.first.network.box_head.state_dict().items()
            }
        )
        return scores[len(seen) - 1]

    seen, stops, usual = [], [], pura_train.best_weights._tracked_success
    monkeypatch.setattr(pura_train.best_weights, "_tracked_success", success)
    finetune = {"train.tracked_frames": 4, "train.frozen_statistics": True, "train.stage1": SHORT}
    Path("mine.yaml").write_text(yaml.safe_dump(TINY | {"finetune": finetune}))
    command = ["--config", "mine.yaml", "--init", str(tiny.with_suffix(".safetensors")), "--data_dir", str(generated)]
    assert [pura_train.cli.main([*command, "--stage", "1"]) for _ in range(2)] == [130, 0]
    assert 0 < stops[0] <= 1
    final = read_weights(TrainedWeights("mine", Path("output")).final(1))
    assert [torch.equal(final["box_head.size.0.0.weight"], one["size.0.0.weight"]) for one in seen] == [
        at == kept for at in range(4)
    ]
    assert all(torch.equal(seen[0][name], value) for name, value in seen[3].items() if "running" in name)


def test_even_one_sequence_leaves_frames_for_validation(generated):
    (trained,), (held,) = map(sequences_in, gather(generated / "bridge", Config().data, must_validate=True))
    assert trained.labels.frames.tolist() == list(range(8))
    assert held.labels.frames.tolist() == [8, 9, 10, 11]


def test_the_authors_validate_on_the_test_split_and_cut_negatives_around_the_wrong_box(generated, tiny, tmp_path):
    for split, name in (("trainingset", "bridge"), ("testingset", "corner")):
        shutil.copytree(generated / name, tmp_path / "data" / split / name)
    config = load_config("vitb_256_authors", ["data.scale_jitter=0", "data.center_jitter=0", "data.augment.flip=0"])
    training, validation = gather(tmp_path / "data", config.data)
    assert [[one.name for one in sequences_in(pools)] for pools in (training, validation)] == [["bridge"], ["corner"]]
    sampler = Sampler(training, config, config.train.stage2.absent, (0,), wrong_boxes=True)
    samples = [sampler[index] for index in range(40)]
    assert 3 <= sum(sample.seen.all() for sample in samples) <= 14
    for sample in samples:  # the walker is the only warm thing
        close(sample.box[:2], [0.5, 0.5], 0.02)
        assert (sample.search[120:136, 124:132, 3].float().mean() > 125) <= sample.seen.all()
    start = "--stage", "2", "--init", str(tiny.with_suffix(".safetensors"))
    stage = "train.stage2={epochs: 1, samples_per_epoch: 4, batch_size: 4, one_box: true, absent: 0.8}"
    assert pura_train.cli.main(["--config", str(tiny), "--data_dir", "data", "--set", stage, *start]) == 0


def test_the_authors_start_from_init_txt(pura_command, dataset, tiny):
    def boxes(into, *more):
        data = "--dataset_name", "rgbt234", "--data_dir", dataset, "--sequence", "corner"
        pura_command("test", "pura", tiny, *data, "--results_dir", into, *more)
        return np.loadtxt(f"{into}/corner.txt")[1:]

    (dataset / "corner" / "init.txt").write_text("100,100,40,40\n" * 6)
    usual, theirs = boxes("a"), boxes("b", "--set", "test.first_box=init")
    shutil.copy(dataset / "corner" / "init.txt", dataset / "corner" / "visible.txt")
    assert np.array_equal(theirs, boxes("c"))
    assert not np.array_equal(theirs, usual)


def test_the_authors_tent_also_trains_the_fusion_layer_on_its_stored_statistics(tiny):
    tracker = pura.load_tracker(tiny, "tent", overrides=["tta.options={tent: {as_in_pura: true}}"])
    adapter, (first, second) = tracker.adapter, generate(2, 0)
    tracker.initialize(pura.join_modalities(*first[:2]), {"init_bbox": first[2]})
    tracker.track(pura.join_modalities(*second[:2]))
    layer, x = adapter.named_layers["fusion"], torch.randn(1, TINY["model"]["width"], 4, 4)
    assert not torch.equal(adapter.state["weights.fusion.weight"], layer.weight)
    close(layer(x), torch.nn.BatchNorm2d.forward(layer, x), 1e-6)
    scores = torch.rand(4, 4)
    expected = sum(torch.special.entr(values.softmax(0)).sum() for values in (scores.flatten(), scores.sum(0)))
    close(adapter.loss(scores.view(1, 16)), expected, 1e-5)
