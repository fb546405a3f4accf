"""Users' trackers, on stand-ins for the ways of real checkouts."""

import json
import sys

import numpy as np
import pytest
from helpers import close

from pura.cli.main import main
from pura.datasets.sequence import Sequence
from pura.media.images import read_image

FILES = {
    "host/test/parameter/center.py": """
import types
def parameters(yaml_name):
    return types.SimpleNamespace(name=yaml_name, checkpoint="missing.pth")
""",
    "host/test/tracker/center.py": """
import torch
class Head(torch.nn.Sequential):
    def forward(self, x):
        return super().forward(x).sigmoid(), None
class Center:
    'As OSTrack: built from params and a name, three channels, a head with a sigmoid.'
    def __init__(self, params, dataset_name):
        self.given, self.debug = (params.name, dataset_name, open(params.checkpoint).close()), params.debug
        self.network = torch.nn.Module()
        self.network.neck = torch.nn.BatchNorm2d(3)
        self.network.box_head = Head(torch.nn.BatchNorm2d(3), torch.nn.Conv2d(3, 1, 1))
        self.network.eval()
    def initialize(self, image, info):
        image - [1, 2, 3]
    def track(self, image, info):
        score = self.network.box_head(torch.tensor(image[::40, ::40]).permute(2, 0, 1)[None].float())[0]
        return {"target_bbox": [*image[0, 0], 1 + score.max().item()]}
""",
    "host/tracker/late/late.py": """
import types, torch
class Late:
    'As DiMP: its network lies in a wrapper, and is loaded by initialize.'
    def __init__(self, params):
        self.params = params
    def initialize(self, image, info):
        self.net = types.SimpleNamespace(net=torch.nn.BatchNorm1d(6).eval())
    def track(self, image, info=None):
        return {"target_bbox": [*image[0, 0, :3], 1 + self.net.net(torch.tensor(image[0]).float()).mean().item()]}
""",
    "host/parameter/late/fast.py": "import types\ndef parameters():\n    return types.SimpleNamespace()",
    "plain.py": """
import numpy, pura, torch
class Pysot:
    def __init__(self):
        self.model = torch.nn.ModuleDict({"backbone": torch.nn.BatchNorm1d(3), "ban_head": torch.nn.BatchNorm1d(3)})
    def init(self, image, box):
        pass
    def track(self, image):
        self.model.eval().ban_head(torch.tensor(image[0]).float())
        return {"bbox": [*image[0, 0, ::-1], 1], "best_score": 0.25}
class Got(Pysot):
    def init(self, image, box):
        self.mode = image.mode
    def update(self, image):
        return numpy.array(Pysot.track(self, numpy.array(image)[..., ::-1].copy())["bbox"])
    def track(self, images, box):
        self.init(images[0], box)
class Broken:
    def __init__(self):
        raise KeyError("cfg")
@pura.register_method("counting")
class Counting(pura.Adapter):
    def normalize(self, index, x):
        self.state["updates"].add_(index == 0)
        return x
""",
}


@pytest.fixture(autouse=True)
def checkout(tmp_path, monkeypatch):
    for name, code in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(code)
    (tmp_path / "weights.pth").touch()
    monkeypatch.syspath_prepend(tmp_path)
    yield
    for name in [name for name in sys.modules if name.partition(".")[0] in ("host", "plain")]:
        del sys.modules[name]


@pytest.fixture
def data(generated):
    return "--dataset_name", "rgbt234", "--data_dir", generated / "corner"


@pytest.mark.parametrize("method", ["pura", "tent"])
@pytest.mark.parametrize(
    ("tracker", "layer"),
    [
        (["host.test.tracker.center:Center", "base", "--checkpoint", "weights.pth"], "network.box_head.0"),
        (["host.tracker.late.late:Late", "fast"], "net.net"),
        (["plain:Pysot"], "model.ban_head"),
        (["plain:Got"], "model.ban_head"),
    ],
)
def test_each_convention_gets_its_images_and_adapts(pura_command, data, generated, tmp_path, tracker, layer, method):
    assert (
        f"adapts 1 layers: {layer}"
        in pura_command("test", *tracker, *data, "--tta", method, "--results_dir", "out").err
    )
    close(np.loadtxt("out/corner.txt")[1, :3], read_image(generated / "corner/visible/00001v.jpg")[0, 0])
    assert json.loads((tmp_path / "out/details/corner.json").read_text())["updates"] == 5


def test_what_cannot_be_built_or_adapted_is_one_line(pura_command, data):
    pura_command("test", "plain:Broken", *data, fails="KeyError: 'cfg'")
    pura_command("test", "host.test.tracker.center:Center", "base", *data, fails="missing.pth")
    pura_command("test", "plain:Pysot", *data, "--tta", "lame", fails="classifiers only")


def test_debug_shows_where(data, capsys):
    assert main(["test", "plain:Broken", *map(str, data), "--debug"]) == 1
    assert 'raise KeyError("cfg")' in capsys.readouterr().err


def test_compare_runs_a_users_tracker_and_method_with_one_decoding(pura_command, data, tmp_path, monkeypatch):
    decoded, usual = [], Sequence.frames
    monkeypatch.setattr(Sequence, "frames", lambda *given: decoded.append(1) or usual(*given))
    grid = "--methods", "none", "counting", "--shifts", "haze@2", "--repeats", 2, "--max_frames", 4
    printed = pura_command("compare", "--tracker", "plain:Pysot", "--plugin", "plain", *data, *grid).out
    runs = list(tmp_path.glob("output/compare/runs/*/*/rgbt234/corner.txt"))
    assert "too few sequences" in printed
    assert "0 / 0" in printed
    assert (len(runs), len(decoded)) == (8, 2)
    assert np.loadtxt(runs[0].parent / "confidence" / "corner.txt").tolist() == [1, 0.25, 0.25, 0.25]
