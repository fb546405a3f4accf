import os
import subprocess
import sys
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
import torch
from torch import nn

import pura
from pura.engine.scheduler import Slot
from pura.media.images import read_image
from pura.media.video import video_writer
from pura.models.pretrained_vit import load_vit
from pura.tracker.target import Target
from pura.tracker.tracker import Tracker
from pura.tta.registry import ADAPTERS, PREPROCESSORS, adapter_named

ROOT = Path(__file__).resolve().parents[1]
REFERENCE = ROOT / "tests" / "reference"
TINY = {
    "model": {"template_size": 32, "search_size": 64, "width": 32, "depth": 2, "heads": 2, "head_widths": [16, 8]},
    "train": {"init": None, "workers": 0, "validation_samples": 0},
}

ADAPTER_CLASSES = {name: adapter_named(name) for name in ADAPTERS}
TRACKER_METHODS = [*(name for name, kind in ADAPTER_CLASSES.items() if kind.traits.suits_trackers), *PREPROCESSORS]


def engine_of(tracker):
    return tracker.target.slot.engine


def tracker_on(engine, model, test):
    return Tracker(Target(Slot(engine, 0), model, test))


def require(available, reason):
    if not available:
        (pytest.fail if os.environ.get("PURA_TEST_EVERYTHING") else pytest.skip)(reason)


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def reader(*arguments, **options):
    """Runs Python in the environment that holds Datumaro and the VOT toolkit."""
    interpreter = ROOT / ".venv" / "readers" / "bin" / "python"
    require(interpreter.exists(), "needs Datumaro and the VOT toolkit, which ./install.sh --test installs")
    done = subprocess.run([interpreter, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == 0, (done.stdout + done.stderr)[-3000:]
    return done.stdout


def require_backbone():
    try:
        load_vit("facebook/dinov2-small", "")
    except pura.PuraError:
        require(False, "needs facebook/dinov2-small from Hugging Face")


def trained_like(module):
    """BatchNorm layers away from their initial values, so that mixing them up shows."""
    with torch.no_grad():
        for layer in module.modules():
            if getattr(layer, "running_mean", None) is not None:
                layer.running_mean.normal_(0, 0.3)
                layer.running_var.uniform_(0.5, 2)
                layer.weight.uniform_(0.5, 1.5)
                layer.bias.normal_(0, 0.3)
    return module.eval()


def classifier(classes=3):
    """Convolution, BatchNorm, ReLU, flatten, linear; for 3 × 6 × 6 inputs."""
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(64, classes)
    network = trained_like(nn.Sequential(*layers))
    network[4].weight.data *= 6
    return network


def images(count=8, dtype=torch.float32):
    return torch.rand(count, 3, 6, 6, dtype=dtype)


def reference_layer(vectors, mean, variance):
    layer = nn.BatchNorm2d(len(vectors["weight"]), eps=float(vectors["eps"])).double().eval()
    names = {"weight": "weight", "bias": "bias", "running_mean": mean, "running_var": variance}
    layer.load_state_dict({key: torch.from_numpy(vectors[name]) for key, name in names.items()}, strict=False)
    return layer


def close(found, expected, tolerance=1e-9):
    found, expected = (
        value.detach().numpy() if isinstance(value, torch.Tensor) else value for value in (found, expected)
    )
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance, equal_nan=False)


def results_of(folder):
    return {path.name: path.read_text() for path in Path(folder).glob("*.txt") if not path.stem.endswith("_time")}


def adapt(module, method):
    if method == "ttac":
        first = next(part for part in module.modules() if hasattr(part, "weight"))
        source = torch.linspace(0, 1, 432).view(4, 3, 6, 6) if first.weight.ndim > 1 else torch.eye(len(first.weight))
        return pura.adapt(module, method, gaussians=pura.feature_gaussians(module, [source.to(first.weight)]), lr=1e-3)
    weights = {name: value.detach() for name, value in module.named_parameters()}
    needs = {
        "petal": {"draws": 2, "posterior": {name: torch.stack([value, value**2]) for name, value in weights.items()}},
        "eata": {"clean": [torch.linspace(0, 1, 432).view(4, 3, 6, 6)]},
        "cotta": {"draws": 2},
        "early_bn": {"shift_range": (0, 0.1)},
        "rotta": {"interval": 4},
    }
    return pura.adapt(module, method, **needs.get(method, {}))


def outputs(network, batches):
    return torch.stack([network(x).detach() for x in batches])


def video_of(folder, path, count=None, scale=1):
    with video_writer(path) as write:
        for image in sorted(folder.iterdir())[:count]:
            write(cv2.resize(read_image(image), None, fx=scale, fy=scale))
    return path


def lossless_video(path, images, rate=30, pixels="gray", first_frame=0):
    """FFV1, or raw where that codec lacks the pixel format."""
    codec = "ffv1" if str(path).endswith(".mkv") else "rawvideo"
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate)
        encoder = stream.codec_context
        encoder.height, encoder.width, encoder.pix_fmt = *images[0].shape[:2], pixels
        for number, image in enumerate(images, first_frame):
            source = "rgb24" if image.ndim == 3 else "gray" if image.dtype == np.uint8 else "gray16le"
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), source)
            frame.pts = number
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return str(path)
