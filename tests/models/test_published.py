"""The published trackers: their authors' boxes, their files, and every way to run and train them."""

import hashlib
import http.server
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import REFERENCE, TRACKER_METHODS, close, engine_of, results_of
from published_weights import seeded_weights, shapes_of

import pura
import pura_train.cli
from pura.config import load_config
from pura.datasets.synthetic import generate
from pura.engine.optimize import Int8Linear, PackedLinear, can_pack, cpu_has_bfloat16
from pura.media.images import read_image
from pura.models.checkpoint import read_weights, save_weights
from pura.models.network import Network
from pura.models.trainable import count_trainable, freeze_others

NAMES = ["ostrack_256", "ostrack_384", "vipt", "bat", "tbsi", "mplt", "sutrack_t224", "sutrack_b224"]
SMALL = ["model.width=32", "model.heads=2", "model.depth=4", "model.head_widths=[16,8]"]
SMALL += ["model.template_size=32", "model.search_size=64"]
MADE = list(generate(5, seed=1))
FRAMES = [pura.join_modalities(visible, thermal) for visible, thermal, _ in MADE]


def reference(name):
    return json.loads((REFERENCE / "published" / f"{name}.json").read_text())


def small_settings(name):
    return [*SMALL, "model.options.bridge_after=[1]"] if name == "tbsi" else SMALL


def small_weights(name):
    """A file of random weights for a narrow version of the tracker."""
    torch.manual_seed(0)
    path = Path(f"{name}.safetensors")
    save_weights(Network(load_config(name, small_settings(name)).model), path)
    return path


def small_tracker(name, method="none", *overrides):
    return pura.load_tracker(name, method, small_weights(name), "cpu", [*small_settings(name), *overrides])


def boxes_of(tracker, frames=FRAMES, first_box=MADE[0][2]):
    tracker.initialize(frames[0], {"init_bbox": first_box})
    return np.array([tracker.track(frame)["target_bbox"] for frame in frames[1:]])


@pytest.mark.parametrize(
    "name", [name if name == "sutrack_t224" else pytest.param(name, marks=pytest.mark.slow) for name in NAMES]
)
def test_the_boxes_are_those_of_the_authors_code(name, real_data):
    stored = reference(name)
    for case in stored["cases"]:
        weights = seeded_weights(shapes_of(stored["shapes"]), case["seed"], case["score_bias"])
        torch.save({"net": weights}, "published.pth.tar")
        del weights
        tracker = pura.load_tracker(name, checkpoint="published.pth.tar", device="cpu")
        Path("published.pth.tar").unlink()
        folder = real_data / "RGBT234" / case["sequence"]
        streams = (sorted((folder / stream).iterdir())[: len(case["boxes"]) + 1] for stream in ("visible", "infrared"))
        frames = [pura.join_modalities(*map(read_image, pair)) for pair in zip(*streams, strict=True)]
        close(boxes_of(tracker, frames, case["first_box"]), case["boxes"], 0.05)


@pytest.mark.parametrize(("name", "count"), [("vipt", 839_628), ("bat", 315_264)])
def test_as_many_parameters_train_as_in_the_authors_code(name, count):
    config = load_config(name)
    with torch.device("meta"):
        network = Network(config.model)
    freeze_others(network, config.train.parameters)
    assert count_trainable(network) == count


@pytest.mark.parametrize("owner", NAMES)
def test_another_trackers_file_is_named(owner, tiny):
    shapes = shapes_of(reference(owner)["shapes"])
    torch.save({"net": {key: torch.zeros(()).expand(shape) for key, shape in shapes.items()}}, "theirs.pth")
    with pytest.raises(pura.PuraError, match=f"a checkpoint of .* use the config {owner}$"):
        pura.load_tracker(tiny, checkpoint="theirs.pth")


@pytest.mark.parametrize("name", NAMES[:6])
def test_a_missing_file_is_one_line_with_its_page(name):
    with pytest.raises(pura.PuraError, match="download .* from https://.*--checkpoint"):
        pura.load_tracker(name)


@pytest.mark.parametrize("name", ["vipt", "mplt", "sutrack_b224"])
@pytest.mark.parametrize("method", TRACKER_METHODS)
def test_every_method_runs(name, method):
    method = "cotta:draws=1" if method == "cotta" else method
    assert np.isfinite(boxes_of(small_tracker(name, method), FRAMES[:3])).all()


@pytest.mark.parametrize("name", NAMES)
def test_a_batch_gives_the_boxes_of_single_runs(name, generated, pura_command):
    command = "test", "pura", name, "--checkpoint", small_weights(name), "--tta", "pura", "--max_frames", 3
    command += "--dataset_name", "rgbt234", "--data_dir", generated, "--set", *small_settings(name)
    pura_command(*command, "--results_dir", "alone", "--batch", 1)
    pura_command(*command, "--results_dir", "together")
    assert len(results_of("alone")) == 3
    for file in results_of("alone"):
        close(np.loadtxt(f"together/{file}"), np.loadtxt(f"alone/{file}"), 0.05)
    scored = pura_command("analyze", "alone", "--dataset_name", "rgbt234", "--data_dir", generated)
    assert "first 3 frames" in scored.out


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ostrack_256", "vipt", "bat", "tbsi", "mplt", "sutrack_b224"])
def test_an_export_gives_the_boxes_of_torch(name, pura_command):
    pytest.importorskip("onnxscript")
    weights = "--checkpoint", small_weights(name), "--set", *small_settings(name)
    pura_command("onnx", "--config", name, "--tta", "pura", "--output_dir", "export", *weights)
    close(boxes_of(pura.load_onnx_tracker("export")), boxes_of(small_tracker(name, "pura")), 0.05)


@pytest.mark.parametrize("name", ["ostrack_256", "sutrack_t224"])
def test_a_lone_stream_stands_for_both(name):
    lone = [pura.join_modalities(None, thermal) for _, thermal, _ in MADE]
    twice = [np.tile(frame[..., 3:], 2) for frame in lone]
    close(boxes_of(small_tracker(name), lone), boxes_of(small_tracker(name), twice), 0)


def test_the_latest_frame_becomes_the_template_only_when_it_is_due():
    tracker = small_tracker("sutrack_b224", "none", "test.update_interval=3", "test.update_threshold=0")
    tracker.initialize(FRAMES[0], {"init_bbox": MADE[0][2]})
    has_changed = []
    for frame in FRAMES[1:]:
        before = engine_of(tracker).tokens.clone()
        tracker.track(frame)
        has_changed.append(not torch.equal(engine_of(tracker).tokens, before))
    assert has_changed == [False, False, True, False]


@pytest.mark.parametrize("name", ["bat", "tbsi", "sutrack_t224"])
@pytest.mark.parametrize("precision", ["bfloat16", "int8"])
def test_narrow_blocks_stay_near_float32(name, precision):
    if not can_pack() or (precision == "bfloat16" and not cpu_has_bfloat16()):
        pytest.skip("this CPU lacks the instructions")
    inspectors = [
        pura.Inspector(small_tracker(name, "none", f"test.precision={each}")) for each in ("float32", precision)
    ]
    for inspector in inspectors:
        boxes_of(inspector, FRAMES[:2])
    exact, narrow = (inspector.maps.features.fused for inspector in inspectors)
    assert 0 < (narrow - exact).norm() / exact.norm() < 0.03
    layer = engine_of(inspectors[1].tracker).network.encoder.backbone.blocks[0].attn.qkv
    assert type(layer) is (Int8Linear if precision == "int8" else PackedLinear)


@pytest.mark.slow
def test_int8_does_not_overflow_without_vnni():
    if not can_pack():
        pytest.skip("this CPU lacks the instructions")
    program = """
import torch
from pura.engine.optimize import Int8Linear
layer = torch.nn.Linear(96, 32, bias=False).requires_grad_(False)
layer.weight.fill_(0.5)
print(Int8Linear(layer)(torch.ones(20, 96)).min().item())
"""
    environment = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert float(printed) == pytest.approx(96 * 0.5)


def test_int8_is_refused_without_a_vit():
    with pytest.raises(pura.PuraError, match="int8 needs a ViT"):
        pura.load_tracker("tiny", device="cpu", overrides=["test.precision=int8"])


@pytest.mark.parametrize(("name", "part"), [("vipt", "encoder.prompt"), ("bat", "_adapters.")])
def test_only_the_new_part_trains_from_an_ostrack_file(name, part, generated):
    start = small_weights("ostrack_256")
    stage = "train.stage1={epochs: 1, samples_per_epoch: 4, batch_size: 2}"
    settings = [*SMALL, stage, "train.workers=0", "train.validation_samples=0"]
    assert (
        pura_train.cli.main(["--config", name, "--init", str(start), "--data_dir", str(generated), "--set", *settings])
        == 0
    )
    before = read_weights(start)
    after = read_weights(Path(f"output/checkpoints/train/pura/{name}/stage1.safetensors"))
    torch.testing.assert_close({key: after[key] for key in before}, before, rtol=0, atol=0)
    assert all(part in key for key in after.keys() - before.keys())
    assert np.isfinite(boxes_of(pura.load_tracker(name))).all()


def test_elimination_begins_gradually_in_training():
    encoder = Network(load_config("vipt", SMALL).model).encoder.train()
    template = encoder.embed(torch.randn(1, 6, 32, 32), torch.ones(1, 2, 2))
    kept = []
    for epoch in (1, 4, 12, 20, 60):
        encoder.begin_epoch(epoch)
        kept.append(int(encoder(template, template, torch.randn(1, 6, 64, 64)).fused.any(1).sum()))
    assert kept == [16, 16, 14, 12, 12]  # of 16 cells: all, 0.85 and 0.7, rounded up


class StandInHub(http.server.BaseHTTPRequestHandler):
    """Answers the two kinds of request that a download from Hugging Face makes."""

    content = b"weights" * 1000
    paths = ["README.md", "checkpoints/sutrack_b224/SUTRACK_ep0180.pth.tar", "any/sutrack_t224/SUTRACK_ep0180.pth.tar"]

    def do_HEAD(self):
        self.answer(self.content)

    def do_GET(self):
        self.server.asked.append(self.path)
        if "/tree/" in self.path:
            body = json.dumps(
                [{"type": "file", "path": path, "size": 7000, "oid": "0"} for path in self.paths]
            ).encode()
            self.answer(body)
            self.wfile.write(body)
        else:
            self.answer(self.content[: 100 if self.server.cuts_short else None])
            self.wfile.write(self.content[: 100 if self.server.cuts_short else None])

    def answer(self, body):
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", hashlib.sha256(self.content).hexdigest())
        self.send_header("X-Repo-Commit", "0" * 40)
        self.end_headers()

    def log_message(self, *arguments):
        pass


def test_a_download_is_whole_or_absent_and_happens_once(tmp_path):
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), StandInHub)
    server.asked, server.cuts_short = [], True
    threading.Thread(target=server.serve_forever, daemon=True).start()
    environment = {key: value for key, value in os.environ.items() if not key.lower().startswith(("hf_", "http"))}
    environment |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path / "cache")}
    program = (
        "from pura.cli.common import run_command; from pura.config import *; from pura.parameter.pura import *;"
        "run_command(lambda: print(default_weights(load_config('sutrack_t224'), config_path('sutrack_t224'))))"
    )

    def run():
        return subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)

    try:
        assert "--checkpoint" in run().stderr.splitlines()[-1]
        assert not [path for path in (tmp_path / "cache" / "assets").rglob("*") if path.is_file()]
        server.cuts_short = False
        done = run()
        assert "GB) from" in done.stderr
        assert Path(done.stdout.strip()).read_bytes() == StandInHub.content
        assert server.asked[-1].endswith(StandInHub.paths[2])
        server.asked.clear()
        assert run().stdout == done.stdout
        assert not server.asked
    finally:
        server.shutdown()
