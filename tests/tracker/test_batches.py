"""A track depends neither on its batch, nor on its neighbours, nor on their order."""

import numpy as np
import pytest
import torch
from helpers import ADAPTER_CLASSES, close, results_of

import pura
from pura.cli.main import main
from pura.datasets.synthetic import generate
from pura.engine.preparation import prepare
from pura.engine.requests import Search, Start, TemplateCrop
from pura.engine.scheduler import schedule
from pura.engine.torch_engine import TorchEngine
from pura.evaluation.run_folder import RunFolder
from pura.models.checkpoint import load_weights
from pura.models.network import Network
from pura.parameter.pura import parameters
from pura.tracker.loop import follow, from_first_boxes
from pura.tracker.own import OwnTracker
from pura.tracker.targets import OwnTargets

BATCHED = [*(name for name, kind in ADAPTER_CLASSES.items() if kind.traits.takes_slots), "levels", "auto"]
EAGER = ["test.update_interval=4", "test.update_threshold=0"]


@pytest.fixture(scope="module")
def clips():
    """Of unequal lengths, one or two streams, and light that fails."""
    made = []
    for seed, length in enumerate([31, 9, 14, 6]):
        rows = list(generate(40, seed))[9 : 9 + length]
        made.append(([pura.join_modalities(one, other if seed == 2 else None) for one, other, _ in rows], rows[0][2]))
    return made


def build_engine(params, device, slots=1):
    return OwnTracker(params).build_engine(device, slots=slots)


def tracks(build, params, clips, order, width, threads=1):
    def track(index):
        boxes = []
        with targets.taken() as target:
            cues = from_first_boxes(clips[index][0], {target: clips[index][1]})
            yield from follow(cues, lambda results: boxes.append(results[target].box))
            return index, (np.array(boxes), target.updates)

    targets = OwnTargets(build, params.config.model, params.config.test)
    return dict(schedule(map(track, order), width, threads))


def same(first, second, tolerance):
    for index, (boxes, updates) in first.items():
        close(boxes, second[index][0], tolerance)
        assert updates == second[index][1]


@pytest.mark.parametrize(
    ("name", "method"), [*(("tiny", one) for one in BATCHED), *(("small", one) for one in ("auto", "pura", "early_bn"))]
)
def test_a_track_is_the_same_alone_and_in_any_batch(tiny, clips, name, method):
    params, rng = (
        parameters(tiny if name == "tiny" else name, tta=method, overrides=EAGER),
        np.random.default_rng(len(method)),
    )
    alone = tracks(lambda: build_engine(params, "cpu"), params, clips, range(4), 1)
    width, order = int(rng.integers(2, 4)), rng.permutation(4).tolist()
    same(alone, tracks(lambda: build_engine(params, "cpu", slots=width), params, clips, order, width, threads=2), 0.01)


@pytest.mark.parametrize("method", ["tent", "balanced_bn"])
def test_targets_of_other_methods_get_an_engine_each(tiny, clips, method):
    params = parameters(tiny, tta=method)
    alone, together = (
        tracks(lambda: build_engine(params, "cpu", slots=2), params, clips, [1, 3], width) for width in (1, 2)
    )
    same(alone, together, 1e-6)


@pytest.mark.parametrize("method", ["auto", "pura", "early_bn"])
def test_a_static_batch_gives_the_same_tracks(tiny, clips, method):
    def static():
        load_weights(network := Network(params.config.model), params.checkpoint)
        prepared = prepare(network, params.config.test, params.method, torch.device("cpu"), 0)
        return TorchEngine(prepared, 3, is_static=True)

    params = parameters(tiny, tta=method, overrides=EAGER)
    same(
        *(
            tracks(build, params, clips, range(4), 3)
            for build in (static, lambda: build_engine(params, "cpu", slots=3))
        ),
        0.01,
    )


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("method", ["auto", "pura"])
def test_a_cuda_graph_of_a_batch_gives_the_same_tracks(clips, method):
    eager, graphed = (parameters("small", tta=method, overrides=[f"test.cuda_graph={on}"]) for on in (False, True))
    same(
        *(
            tracks(lambda one=one: build_engine(one, "cuda", slots=3), one, clips, range(4), 3)
            for one in (eager, graphed)
        ),
        0.1,
    )


@pytest.mark.parametrize(("method", "slots"), [("pura", 1), ("pura", 2), ("adabn", 2), ("tent", 1)])
def test_a_further_look_leaves_the_state_alone(tiny, method, slots):
    engine = build_engine(parameters(tiny, tta=method), "cpu", slots=slots)
    first, second = np.random.default_rng(0).integers(0, 255, (2, 64, 64, 6), np.uint8)
    template = TemplateCrop(first[:32, :32].copy(), np.full(2, 0.5))
    engine.start(Start(0, template, first, np.full(4, 0.5), ("visible", "thermal"), resets=True))
    engine.locate([Search(0, first, (0, 1), 1, True)])
    before = engine.adapter.state_dict()["tensors"]
    engine.locate([Search(0, second, (0, 1), 1, False)])
    torch.testing.assert_close(engine.adapter.state_dict()["tensors"], before, rtol=0, atol=0)
    assert engine.updates(0) == 1


def test_a_stopped_batch_goes_on_to_the_files_of_an_unbroken_run(pura_command, generated, monkeypatch):
    def write(folder, *rest):
        usual(folder, *rest)
        raise KeyboardInterrupt

    command = ["test", "--dataset_name", "rgbt234", "--data_dir", str(generated), "--batch", "16", "--results_dir"]
    pura_command(*command, "whole")
    with monkeypatch.context() as patch:
        usual = RunFolder.write
        patch.setattr(RunFolder, "write", write)
        assert main([*command, "broken"]) == 130
        assert len(results_of("broken")) == 1
    pura_command(*command, "broken")
    assert results_of("broken") == results_of("whole")
    assert results_of("broken/confidence") == results_of("whole/confidence")


def test_a_method_with_gradients_says_once_that_it_takes_no_batch(pura_command, tiny, generated):
    said = pura_command(
        "test", "pura", tiny, "--dataset_name", "rgbt234", "--data_dir", generated, "--tta", "tent", "--batch", 4
    )
    assert said.err.count("only one target at a time") == 1


@pytest.mark.parametrize("method", ["tent:", "cotta:draws=2,", "tribe:entropy_share=1,"])
def test_gradients_reach_the_transformers_layer_norms(tiny, clips, method):
    tracker, (frames, box) = pura.load_tracker(tiny, f"{method}layers=encoder.*"), clips[2]
    tracker.initialize(frames[0], {"init_bbox": box})
    for frame in frames[1:4]:
        assert np.isfinite(tracker.track(frame)["target_bbox"]).all()
    name = "encoder.backbone.blocks.0.norm1.weight"
    assert not torch.equal(tracker.adapter.weights[name], tracker.adapter.source[name])


def test_frames_of_another_size_give_boxes_in_the_first_frames_pixels(clips):
    tracker, (frames, box) = pura.load_tracker(), clips[1]
    found = []
    for scale in (1, 2):
        tracker.initialize(frames[0], {"init_bbox": box})
        found.append([tracker.track(one.repeat(scale, 0).repeat(scale, 1))["target_bbox"] for one in frames[1:4]])
    close(*found, 0.01)


def test_an_engine_that_fails_in_a_batch_fails_those_sequences_and_no_others(pura_command, generated, monkeypatch):
    def locate(engine, searches):
        if len(searches) == 2 and not failed:
            failed.append(True)
            raise RuntimeError("out of memory")
        return usual(engine, searches)

    command = ["test", "--dataset_name", "rgbt234", "--data_dir", generated, "--batch", 2, "--results_dir"]
    pura_command(*command, "whole")
    usual, failed = TorchEngine.locate, []
    monkeypatch.setattr(TorchEngine, "locate", locate)
    said = pura_command(*command, "broken", fails="RuntimeError: out of memory")
    assert "2 failed" in said.err
    assert results_of("broken") == {"corner.txt": results_of("whole")["corner.txt"]}
    pura_command(*command, "broken")
    assert results_of("broken") == results_of("whole")
