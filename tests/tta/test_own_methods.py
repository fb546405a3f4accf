"""Methods that users write."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import close, engine_of

import pura
from pura.datasets.synthetic import generate
from pura.tracker.crops import Region
from pura.tta.syntax import parse_method

MADE = list(generate(5, seed=3))
FRAMES = [pura.join_modalities(visible, thermal) for visible, thermal, _ in MADE]


def follow(tracker, frames=FRAMES):
    tracker.initialize(frames[0], {"init_bbox": MADE[0][2]})
    return np.array([tracker.track(frame)["target_bbox"] for frame in frames[1:]])


@pytest.mark.parametrize(
    ("base", "same_as"),
    [("Levels", "levels"), ("Auto", "auto"), ("Pura", "pura"), ("WholeModule", "none"), ("Learner", "none")],
)
def test_an_empty_subclass_is_its_base(tiny, base, same_as):
    pura.register_method("mine")(type("Mine", (getattr(pura, base),), {}))
    trackers = pura.load_tracker(tiny, "mine"), pura.load_tracker(tiny, same_as)
    close(*(follow(tracker, [frame // 6 for frame in FRAMES]) for tracker in trackers), 1e-3)
    assert trackers[0].adapter.signals() == trackers[1].adapter.signals()


@pytest.mark.parametrize("base", ["Learner", "Pura"])
def test_start_need_not_call_super(tiny, base):
    @pura.register_method("mine")
    class Mine(getattr(pura, base)):
        def start(self):
            self.state["mine"] = torch.ones(())

    tracker = pura.load_tracker(tiny, "mine")
    assert np.isfinite(follow(tracker)).all()
    assert tracker.adapter.state["mine"] == 1


def test_a_batched_methods_signals_are_each_targets_own(tiny, generated, pura_command):
    @pura.register_method("mine")
    class Mine(pura.Adapter):
        takes_slots = True

        def start(self):
            self.state["level"] = torch.zeros(())

        def normalize(self, index, x):
            self.state["level"].copy_(x.mean((1, 2, 3)).view_as(self.state["level"]))
            return x

        def signals(self):
            return {"level": float(self.state["level"])}

    levels = []
    for batch in (1, 3):
        data = "--dataset_name", "rgbt234", "--data_dir", generated
        pura_command("test", "pura", tiny, *data, "--tta", "mine", "--batch", batch, "--results_dir", batch)
        levels.append(json.loads(Path(f"{batch}/details/corner.json").read_text())["level"][1:])
    close(*levels, 1e-4)
    assert len(set(levels[0])) > 1


@pytest.fixture
def told():
    """The frames that the method `mine` is told of."""
    told = []

    @pura.register_method("mine")
    class Mine(pura.Adapter):
        def on_first_frame(self, frame):
            told.append(frame)

        on_frame = on_first_frame

    return told


def test_an_adapter_is_told_of_every_frame_with_its_box_in_the_crop(told):
    # The paper's loop cuts each crop around the box before.
    boxes = follow(pura.load_tracker("small", "mine", overrides=["test.cautious=false"]))
    assert [frame.number for frame in told] == [0, 1, 2, 3, 4]
    assert told[0].confidence == 1 > told[1].confidence
    for frame, before, box in zip(told, [MADE[0][2]] * 2, [MADE[0][2], boxes[0]], strict=False):
        x, y, w, h = Region.around(before, 4).relative(box)
        close(frame.box, [x + w / 2, y + h / 2, w, h], 1e-5)
        close(frame.output.best_box()[0], frame.box, 0.05)
        assert frame.call.input.shape == (1, 64, 16, 16)


def test_an_adapter_is_told_of_the_search_that_gave_the_box_where_there_were_several(told):
    follow(pura.load_tracker("small", "mine"))
    assert [frame.number for frame in told] == [0, 1, 2, 3, 4]
    assert told[1].confidence > 0.5  # the walker has leapt to the edge of the first search's crop
    close(told[1].box[:2], [0.5, 0.5], 0.05)
    close(told[1].output.best_box()[0], told[1].box, 0.05)


def test_an_adapter_chooses_its_layers_and_knows_each_samples_modality():
    seen = set()

    @pura.register_method("mine")
    class Mine(pura.Adapter):
        layers: str = "encoder.per_modality.*"

        def normalize(self, index, x):
            seen.add((self.modalities, len(x)))
            return super().normalize(index, x)

    tracker = pura.load_tracker("small", "mine")
    follow(tracker, FRAMES[:2])
    follow(tracker, [pura.join_modalities(None, thermal) for _, thermal, _ in MADE[:2]])
    assert seen == {(("visible", "thermal"), 2), (("thermal",), 1)}


def test_a_preprocessor_of_ones_own_joins_an_adapter_and_each_gets_its_options(tiny):
    @pura.register_method("dim")
    class Dim(pura.Preprocessor):
        divisor: pura.Count = 1

        def correct(self, frame):
            return frame // self.divisor

    both = pura.load_tracker(tiny, "dim+pura:divisor=3,momentum=0.5")
    close(follow(both), follow(pura.load_tracker(tiny, "pura:momentum=0.5"), [frame // 3 for frame in FRAMES]))


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("pura:layers=*", {"layers": "*"}),
        ("pura:layers=[*.0.*,size.*],momentum=0.05", {"layers": ["*.0.*", "size.*"], "momentum": 0.05}),
        ("Auto+pura_update:lr_mean=1.0e+3", {"recovery": False, "lr_mean": 1000}),
    ],
)
def test_one_syntax_serves_everywhere(tiny, text, options):
    assert parse_method(text).options == options == engine_of(pura.load_tracker(tiny, text)).method.options


@pytest.mark.parametrize(("text", "message"), [("pura+tent", "one adapter at most"), ("levels:gain=2", "no options")])
def test_a_method_that_cannot_be_is_named(text, message):
    with pytest.raises(pura.PuraError, match=message):
        parse_method(text)


def test_a_hook_on_a_vit_block_fires(tiny):
    tracker, outputs = pura.load_tracker(tiny), []
    engine_of(tracker).network.encoder.backbone.blocks[0].register_forward_hook(lambda *call: outputs.append(call[2]))
    follow(tracker, FRAMES[:3])
    assert [output.shape for output in outputs] == [(1, 2 * (4 + 16 + 4), 32)] * 2
