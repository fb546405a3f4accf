"""The shipped tracker on samples of the benchmarks, as they are distributed."""

import numpy as np
import pytest
import rgbt
from helpers import ROOT, close


@pytest.mark.parametrize(("name", "megabytes"), [("tiny", 5), ("small", 12), ("vitt", 15)])
def test_the_shipped_weights_are_small(name, megabytes):
    assert (ROOT / "pretrained" / f"{name}.safetensors").stat().st_size <= megabytes * 1e6


@pytest.mark.parametrize(("dataset", "name"), [("RGBT234", "elecbike3"), ("GTOT", "Quarreling")])
def test_rgbt_reads_the_result_files(real_data, pura_command, tiny, dataset, name):
    folder = real_data / dataset / name
    pura_command("test", "pura", tiny, "--dataset_name", dataset, "--data_dir", folder, "--results_dir", "out")
    theirs = getattr(rgbt, dataset)()
    theirs("ours", "out", seqs=[name])
    close(np.array(theirs.trackers["ours"][name]), np.loadtxt(f"out/{name}.txt"), 0.5)  # rgbt rounds the boxes


def test_vtuav_gets_a_row_for_every_frame(real_data, pura_command):
    data = "--dataset_name", "vtuav", "--data_dir", real_data / "VTUAV"
    pura_command("test", "pura", "small", *data, "--results_dir", "out")
    assert np.loadtxt("out/bus1.txt").shape == (21, 4)
    assert "VTUAV, 1 sequence" in pura_command("analyze", "out", *data).out
