"""The shipped tracker on samples of the benchmarks, as they are distributed."""

import numpy as np
import rgbt
from helpers import ROOT, close

from pura.data.layouts import LAYOUTS, read_labels
from pura.evaluation.metrics import sequence_curves
from pura.evaluation.rules import RULES


def test_the_shipped_weights_are_at_most_12_mb():
    assert (ROOT / "pretrained" / "small.safetensors").stat().st_size <= 12e6


def test_mean_success_is_at_least_77_and_rgbt_reads_the_files(real_data, pura_command):
    success = {}
    for dataset, names in (("RGBT234", ["aftertree", "elecbike3"]), ("GTOT", ["Quarreling"])):
        pura_command(
            "test", "pura", "small", "--dataset_name", dataset, "--data_dir", real_data, "--results_dir", dataset
        )
        theirs = getattr(rgbt, dataset)()
        theirs("ours", dataset, seqs=names)
        for name in names:
            labels = read_labels(real_data / dataset / name, LAYOUTS[dataset.lower()]).boxes
            success[name] = sequence_curves(np.loadtxt(f"{dataset}/{name}.txt"), labels, RULES["rgbt234"])[
                "success"
            ].mean()
            assert len(theirs.trackers["ours"][name]) == labels.shape[1]
        if dataset == "RGBT234":  # rgbt rounds the boxes
            close(theirs.MSR("ours", seqs=names)[0], np.mean(list(success.values())), 0.015)
    assert np.mean(list(success.values())) >= 0.77


def test_vtuav_gets_a_row_for_every_frame(real_data, pura_command):
    data = "--dataset_name", "vtuav", "--data_dir", real_data / "VTUAV"
    pura_command("test", "pura", "small", *data, "--results_dir", "out")
    assert np.loadtxt("out/bus1.txt").shape == (21, 4)
    assert "RGBT234's rule" in pura_command("analyze", "out", *data).out
