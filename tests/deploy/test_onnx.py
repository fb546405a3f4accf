import importlib.metadata
import re
import shutil

import pytest
from helpers import ROOT, close, python

import pura
from pura.cli.main import main
from pura.data.synthetic import generate
from pura.tracker.crops import Region
from pura.tracker.engine import Search, TemplateCrop


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("onnx")
    assert main(["onnx", "--tta", "auto", "--output_dir", str(folder)]) == 0
    return folder


def test_the_exported_statistics_follow_torchs_over_100_crops(tiny, pura_command):
    pura_command("onnx", "--config", tiny, "--tta", "pura", "--output_dir", "out")
    engines = pura.load_onnx_tracker("out", threads=1).engine, pura.load_tracker(tiny, "pura", device="cpu").engine
    for index, (visible, thermal, box) in enumerate(generate(101, seed=1)):
        frame, region = pura.join_modalities(visible, thermal), Region.around(box, 2)
        search = Region.around(box, 4).cut(frame, 64)
        for engine in engines:
            if index:
                engine.locate([Search(0, search, (0, 1), 0.5, True)])
            else:
                engine.start(0, TemplateCrop(region.cut(frame, 32), box[2:] / region.side), search, True)
    assert engines[0].updates(0) == 100 and engines[1].adapter.trace()["drift"] > 0.05
    for name in ("theta", "anchor", "momentum"):
        close(engines[0].held[0].state[name], engines[1].adapter.state[name], 1e-3)


@pytest.mark.parametrize("streams", [1, 2])
def test_small_gives_the_same_boxes_on_both_runtimes_as_the_light_fails(exported, streams):
    made = list(generate(40, seed=1))[16:30]
    frames, results = (
        [pura.join_modalities(visible, thermal if streams == 2 else None) for visible, thermal, _ in made],
        [],
    )
    for tracker in (
        pura.load_onnx_tracker(exported, threads=1),
        pura.load_tracker("small", "auto", device="cpu"),
    ):
        tracker.initialize(frames[0], {"init_bbox": made[0][2]})
        results.append(
            [[*tracker.track(frame)["target_bbox"], tracker.adapter.signals()["shift"]] for frame in frames[1:]]
        )
        assert tracker.updates
    close(*results, 0.2)


def test_own_footage_on_onnx_runtime_needs_only_the_light_install(exported, generated):
    def names(requirements):
        return {re.match(r"[\w-]+", line)[0] for line in requirements if line[0] != "#"}

    everything = names(line for line in importlib.metadata.requires("pura-rgbt") if "extra" not in line)
    absent = sorted(everything - names((ROOT / "requirements-onnx.txt").read_text().splitlines()))
    assert "torch" in absent
    code = f"import sys; sys.modules.update(dict.fromkeys({absent})); from pura.cli.main import main; "
    code += "print(main(sys.argv[1:]))"
    footage = "--thermal", generated / "corner" / "infrared", "--box", "40,130,20,60"
    assert python("-c", code, "track", "--onnx", exported, *footage).endswith("\n0\n")


def test_what_cannot_be_exported_or_run_is_named(exported, tmp_path, pura_command):
    pura_command("onnx", "--tta", "tent", fails="tent cannot be exported")
    shutil.copy(exported / "template.onnx", shutil.copytree(exported, tmp_path / "mixed") / "step.onnx")
    with pytest.raises(pura.PuraError, match="step.onnx: missing, damaged or from another export"):
        pura.load_onnx_tracker("mixed")
