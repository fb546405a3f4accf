import shutil

import numpy as np
import pytest
from helpers import close, python

import pura
from pura.cli.main import main
from pura.data.synthetic import generate
from pura.datasets.registry import BENCHMARKS
from pura.scoring.metrics import sequence_curves
from pura.tracker.crops import Region


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("onnx")
    assert main(["onnx", "--tta", "pura", "--output_dir", str(folder)]) == 0
    return folder


def test_the_exported_statistics_follow_torchs_over_100_crops(exported):
    engines = (
        pura.load_onnx_tracker(exported, threads=1).engine,
        pura.load_tracker("small", "pura", device="cpu").engine,
    )
    for index, (visible, thermal, box) in enumerate(generate(101, seed=1)):
        frame = pura.join_modalities(visible, thermal)
        region = Region.around(box, 4 if index else 2)
        for engine in engines:
            if index:
                engine.locate(region.cut(frame, 128), 0.5)
            else:
                engine.start(region.cut(frame, 64), box[2:] / region.side)
    assert engines[0].updates == 100 and engines[1].adapter.trace()["drift"] > 0.05
    for name in ("theta", "anchor", "momentum"):
        close(engines[0].state[name], engines[1].adapter.state[name], 1e-3)


def test_a_real_sequence_scores_alike_on_both_runtimes(exported, real_data, pura_command):
    folder, success = real_data / "RGBT234" / "elecbike3", []
    labels = np.stack([np.loadtxt(folder / name, delimiter=",") for name in ("visible.txt", "infrared.txt")])
    for name, more in (("torch", ["--tta", "pura"]), ("onnx", ["--onnx", exported])):
        pura_command("test", "--dataset_name", "rgbt234", "--data_dir", folder, "--results_dir", name, *more)
        success.append(
            sequence_curves(np.loadtxt(f"{name}/elecbike3.txt"), labels, BENCHMARKS["rgbt234"].rule)["success"].mean()
        )
    close(*success, 0.005)


def test_own_footage_on_onnx_runtime_needs_no_torch(exported, generated):
    code = "import sys; from pura.cli.main import main; print(main(sys.argv[1:]), 'torch' in sys.modules)"
    footage = "--thermal", generated / "corner" / "infrared", "--box", "40,130,20,60"
    assert python("-c", code, "track", "--onnx", exported, *footage).endswith("0 False\n")


def test_what_cannot_be_exported_or_run_is_named(exported, tmp_path, pura_command):
    pura_command("onnx", "--tta", "tent", fails="tent cannot be exported")
    shutil.copy(exported / "template.onnx", shutil.copytree(exported, tmp_path / "mixed") / "step.onnx")
    with pytest.raises(pura.PuraError, match="step.onnx: missing, damaged or from another export"):
        pura.load_onnx_tracker("mixed")
