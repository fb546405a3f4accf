import copy
import importlib.util

import numpy as np
import pytest
import torch
from helpers import ROOT, TRACKER_METHODS, close, engine_of, python, tracker_on
from torch.utils._python_dispatch import TorchDispatchMode

import pura
import pura.devices
from pura import config
from pura.datasets.synthetic import generate
from pura.engine.optimize import cpu_has_bfloat16, pack_weights
from pura.engine.requests import Estimate
from pura.models.checkpoint import load_weights
from pura.models.network import Network
from pura.scoring.metrics import overlap
from pura.tracker.crops import Region

FRAME = np.zeros((200, 300, 6), np.uint8)
BOX = [100, 80, 40, 40]


@pytest.fixture(scope="module")
def street():
    made = list(generate(70, seed=3))
    return [pura.join_modalities(visible, thermal) for visible, thermal, _ in made], np.array([row[2] for row in made])


@pytest.fixture(scope="module")
def small():
    return pura.load_tracker("small", tta="pura", device="cpu")


def follow(tracker, frames, box):
    tracker.initialize(frames[0], {"init_bbox": box})
    return np.array([tracker.track(frame)["target_bbox"] for frame in frames[1:]])


class Scripted:
    """An engine that answers as told, and notes what it is given."""

    takes_any_streams = False
    new_preprocessor = pura.Preprocessor
    adapter = property(lambda self: self)

    def __init__(self, **test):
        self.answer, self.online = Estimate(np.array([0.5, 0.5, 0.25, 0.25]), 1, np.zeros(2)), []
        self.tracker = tracker_on(self, config.Model(), config.Test(**test))
        self.tracker.initialize(FRAME, {"init_bbox": BOX})

    def start(self, start):
        pass

    def set_online(self, update):
        _, stream, template = update
        self.online.append((self.tracker.target.frame_number, stream, int(template.pixels[64, 64, 0])))

    def locate(self, searches):
        return [self.answer]


def test_a_crop_is_black_outside_the_frame():
    region = Region.around([-3, 2, 10, 10], 2)
    assert region == Region(-8, -3, 20)
    expected = np.zeros((20, 20, 6))
    expected[3:15, 8:18] = 9
    assert np.array_equal(region.cut(np.full((12, 10, 6), 9, np.uint8), 20), expected)
    assert not Region(-50, 400, 20).cut(FRAME + 1, 8).any()


def test_the_box_is_mapped_back_and_clipped():
    engine = Scripted()
    engine.answer = Estimate(np.array([0.75, 0.5, 0.25, 0.125]), 1, np.zeros(2))
    assert engine.tracker.track(FRAME)["target_bbox"] == [140, 90, 40, 20]
    engine.answer = Estimate(np.array([9, -9, 0.01, 0.01]), 1, np.zeros(2))
    assert engine.tracker.track(FRAME)["target_bbox"] == [290, 0, 10, 10]


def test_each_modality_takes_its_best_template_every_30th_frame():
    engine, scores = Scripted(), {5: (0.99, 0), 9: (0.95, 0.89), 40: (0.99, 0.93), 59: (0.975, 0)}
    for number in range(1, 91):
        engine.answer = Estimate(engine.answer.box, 1, np.array(scores.get(number, (0, 0))))
        engine.tracker.track(FRAME + number)
    # 0.975 beats 0.99 only because the best score decays.
    assert engine.online == [(30, 0, 5), (60, 0, 59), (60, 1, 40)]


def test_packed_convolutions_give_the_same_output_at_any_size_and_in_a_copy():
    plain = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3, 2, 1), torch.nn.Conv2d(8, 4, 1, bias=False))
    pack_weights(packed := copy.deepcopy(plain.requires_grad_(False)))
    if torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        assert [type(layer).__name__ for layer in packed] == ["PackedConvolution"] * 2
    for x in (torch.randn(2, 3, 16, 16), torch.randn(1, 3, 9, 7)):
        close(packed(x), plain(x), 1e-5)
        close(copy.deepcopy(packed)(x), plain(x), 1e-5)


def test_a_non_finite_answer_keeps_the_box():
    engine = Scripted()
    engine.answer = Estimate(np.full(4, np.nan), np.nan, np.ones(2))
    assert engine.tracker.track(FRAME) == {"target_bbox": BOX, "confidence": 0, "lost": True}


@pytest.mark.parametrize(
    ("frame", "box", "message"),
    [
        (FRAME[..., :3], BOX, "H x W x 6"),
        (FRAME.astype(float), BOX, "uint8"),
        (np.zeros((1, 9000, 6), np.uint8), [0, 0, 1, 1], "over the limit"),
        (FRAME, [5, 5, 0, 9], "is empty"),
        (FRAME, [5, 5, np.nan, 9], "is empty"),
        (FRAME, [300, 5, 9, 9], "outside"),
        (FRAME, [0, 0, 1e9, 1e9], "over twice"),
        (FRAME, [1, 2, 3], "four numbers"),
    ],
)
def test_bad_first_frames_and_boxes_are_named(frame, box, message):
    with pytest.raises(pura.PuraError, match=message):
        Scripted().tracker.initialize(frame, {"init_bbox": box})


def test_the_shipped_tracker_follows_a_figure_behind_a_post_and_into_the_dark(small, street):
    frames, labels = street
    boxes = follow(small, frames, labels[0])
    assert overlap(boxes, labels[1:])[-15:].min() > 0.5
    assert np.array_equal(follow(small, frames[:8], labels[0]), boxes[:7])


@pytest.mark.parametrize("kept", [0, 1])
def test_the_shipped_tracker_works_on_one_modality(small, street, kept):
    frames = [
        pura.join_modalities(*(frame[..., 3 * m : 3 * m + 3] if m == kept else None for m in (0, 1)))
        for frame in street[0][:14]
    ]
    assert overlap(follow(small, frames, street[1][0]), street[1][1:14]).mean() > 0.6


def test_frozen_and_black_frames_do_not_lose_the_target(small, street):
    first, box = street[0][0], street[1][0]
    boxes = follow(small, [first] * 7 + [first * 0] * 7 + [first] * 4, box)
    assert np.isfinite(boxes).all()
    assert overlap(boxes[-1], box) > 0.6


@pytest.mark.parametrize("method", [*TRACKER_METHODS, "auto+pura"])
def test_every_method_tracks_and_starts_afresh(tiny, street, method):
    tracker = pura.load_tracker(tiny, method, overrides=["tta.options={cotta: {draws: 2}}"])
    frames, box = street[0][:5], street[1][0]
    boxes = follow(tracker, frames, box)
    assert np.isfinite(boxes).all()
    assert tracker.updates < len(frames)  # frames, however many looks they took
    # These frames need no correction, and eta waits for a sure map, which random weights never give.
    assert bool(tracker.updates) == (method not in ("none", "levels", "auto", "eta"))
    assert np.array_equal(follow(tracker, frames, box), boxes)


def test_eta_steps_only_on_a_map_under_its_published_entropy(tiny, street):
    for sharpness, steps in ((1, False), (1000, True)):
        tracker, entropies = pura.load_tracker(tiny, "eta"), []
        head = engine_of(tracker).network.box_head
        head.center[-1].weight.data *= sharpness
        head.register_forward_hook(
            lambda _, given, maps, seen=entropies: seen.append(
                torch.special.entr(maps.logits.flatten().softmax(0)).sum()
            )
        )
        follow(tracker, street[0][:2], street[1][0])
        assert (entropies[0] < 0.4 * np.log(16)) == steps == bool(tracker.updates)


def test_without_the_private_operators_the_plain_convolutions_stay(monkeypatch):
    monkeypatch.setattr(torch.ops, "mkldnn", object())
    pack_weights(network := torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3)))
    monkeypatch.delattr(torch.cpu, "_is_avx512_bf16_supported", raising=False)
    assert type(network[0]) is torch.nn.Conv2d
    assert not cpu_has_bfloat16()


def test_the_tuned_step_gives_the_plain_baselines_boxes(tiny, street):
    specification = importlib.util.spec_from_file_location("plain", ROOT / "benchmarks" / "plain.py")
    specification.loader.exec_module(plain := importlib.util.module_from_spec(specification))
    ours = pura.load_tracker(
        tiny, "pura", device="cpu", overrides=["test.update_interval=2", "test.update_threshold=0"]
    )
    load_weights(network := Network(ours.target.model), tiny.with_suffix(".safetensors"))
    baseline = tracker_on(plain.PlainEngine(network, torch.device("cpu")), ours.target.model, ours.target.test)
    close(*(follow(tracker, street[0][:7], street[1][0]) for tracker in (ours, baseline)), 0.01)


@pytest.mark.parametrize("method", ["pura", "anchored", "adabn", "early_bn", "auto"])
@pytest.mark.parametrize("name", ["small", "tiny"])
def test_a_step_never_reads_from_the_device_and_always_does_the_same(tiny, street, name, method, monkeypatch):
    class Operations(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            steps[-1].append(function.__name__.partition(".")[0])
            return function(*args, **kwargs or {})

    tracker, steps = pura.load_tracker(tiny if name == "tiny" else name, method, device="cpu"), []
    tracker.initialize(street[0][0], {"init_bbox": street[1][0]})
    monkeypatch.setattr(torch.jit, "is_tracing", lambda: True)
    engine, side = engine_of(tracker), tracker.target.model.search_size
    tracker.track(street[0][1])  # as before a capture
    for search in torch.randint(255, (4, 1, side, side, 6), dtype=torch.uint8):
        steps.append([])
        with torch.no_grad(), Operations():
            engine.step(engine.tokens[:, 0].clone(), engine.sizes[:, 0], search, engine.sizes[0, 0, 0, :1])
    assert steps[1:] == steps[:-1]
    assert not {"_local_scalar_dense", "nonzero", "lift_fresh", "_linalg_svd", "_linalg_eigh"} & set(steps[0])


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_half_precision_gives_nearly_the_same_boxes(small, street, precision):
    half = pura.load_tracker("small", "pura", device="cpu", overrides=[f"test.precision={precision}"])
    assert overlap(*(follow(tracker, street[0][:4], street[1][0]) for tracker in (small, half))).min() > 0.9


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_cuda_graph_gives_the_same_boxes(street):
    trackers = [pura.load_tracker("small", device="cuda", overrides=[f"test.cuda_graph={on}"]) for on in (False, True)]
    close(*(follow(tracker, street[0][:15], street[1][0]) for tracker in trackers), 0.1)


def test_the_wrapper_resets_at_each_initialize():
    class Theirs:
        def __init__(self):
            self.network = torch.nn.ModuleDict({"box_head": torch.nn.BatchNorm2d(2)}).eval()

        def initialize(self, image, info):
            return info

        def track(self, image):
            return {"target_bbox": self.network.box_head.forward(image).mean().item()}

    tracker, image = pura.adapt_tracker(Theirs(), method="pura"), torch.rand(1, 2, 3, 3) + 3
    first = [tracker.track(image) for _ in range(2)]
    assert first[0] != first[1]
    assert tracker.initialize(image, "passed on") == "passed on"
    assert [tracker.track(image) for _ in range(2)] == first
    assert copy.deepcopy(tracker).track(image) == tracker.track(image)
    with pytest.raises(pura.PuraError, match="no attribute net.head"):
        pura.adapt_tracker(Theirs(), "net.head", "pura")


def test_the_documented_files_run_inside_a_checkout_with_its_own_lib(tmp_path):
    page = (ROOT / "docs" / "plugin.md").read_text()
    for block in page.split("```python\n# lib/")[1:]:
        name, _, code = block.partition("```")[0].partition("\n")
        (tmp_path / "lib" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "lib" / name).write_text(code)
    (tmp_path / "lib" / "__init__.py").touch()
    (tmp_path / "lib" / "test" / "utils.py").write_text("class TrackerParams: pass\n")
    (tmp_path / "lib" / "test" / "tracker" / "basetracker.py").write_text(
        "class BaseTracker:\n    def __init__(self, params): self.params = params\n"
    )
    host = """
import importlib, numpy
params = importlib.import_module("lib.test.parameter.pura").parameters("small")
tracker = importlib.import_module("lib.test.tracker.pura").get_tracker_class()(params, "rgbt234")
image = numpy.zeros((90, 90, 6), numpy.uint8)
image[30:50, 30:50] = 200
tracker.initialize(image, {"init_bbox": [30, 30, 20, 20]})
print(*tracker.track(image, {})["target_bbox"])
"""
    close(np.array(python("-c", host).split(), float), [30, 30, 20, 20], 3)


def test_a_smooth_crop_has_the_mean_colour_outside_the_frame():
    image = np.full((40, 40, 6), 90, np.uint8)
    image[:20, :20] = 10
    crop = Region(-40, -40, 80).cut_smoothly(image, 16)
    assert (crop[:8] == 70).all()
    assert (crop[8:12, 8:12] == 10).all()
    assert (crop[12:, 8:] == 90).all()


def test_a_lone_stream_is_run_alone(small, street):
    small.initialize(pura.join_modalities(None, street[0][0][..., 3:]), {"init_bbox": street[1][0]})
    assert small.target.modalities == ("thermal",)


def test_a_longer_interval_is_not_taken_for_a_static_step():
    assert [pura.Pura.has_static_step({"interval": interval}) for interval in (3, 4)] == [True, False]
