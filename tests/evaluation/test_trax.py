"""`pura trax` under the real VOT toolkit."""

import os
import shutil
from pathlib import Path

import numpy as np
from helpers import close, reader

# The toolkit would ask its site for a newer release.
VOT = "import vot; vot.check_updates = lambda: (False, None); from vot.utilities.cli import main; main()"
STACK = """
title: local
experiments:
  plain:
    type: unsupervised
    repetitions: 1
    analyses: [{type: average_accuracy, burnin: 0}]
"""


def test_the_toolkits_boxes_are_those_of_pura_test(pura_command, generated, tiny):
    folder = Path("sequences/corner")
    for source, channel in (("visible", "color"), ("infrared", "ir")):
        (folder / channel).mkdir(parents=True)
        for number, image in enumerate(sorted((generated / "corner" / source).iterdir()), 1):
            shutil.copy(image, folder / channel / f"{number:08d}.jpg")
    shutil.copy(generated / "corner" / "init.txt", folder / "groundtruth.txt")
    (folder / "sequence").write_text("channels.color=color/%08d.jpg\nchannels.ir=ir/%08d.jpg\nformat=default\nfps=30\n")
    Path("sequences/list.txt").write_text("corner\n")
    Path("stack.yaml").write_text(STACK)
    Path("config.yaml").write_text("registry: [./trackers.ini]\nstack: stack.yaml\n")
    Path("trackers.ini").write_text(pura_command("trax", tiny, "--channels", "rgbt", "--ini").out)
    reader(
        "-c",
        VOT,
        "evaluate",
        "pura_tiny_pura",
        env=os.environ | {"VOT_RESULTS_BINARY": "false", "NUMBA_DISABLE_JIT": "1"},
    )
    pura_command("test", "pura", tiny, "--dataset_name", "custom", "--data_dir", "sequences", "--results_dir", "out")
    found = Path("results/pura_tiny_pura/plain/corner")
    close(np.loadtxt(found / "corner_001.txt", delimiter=",", skiprows=1), np.loadtxt("out/corner.txt")[1:], 0.006)
    close(np.loadtxt(found / "corner_001_confidence.value")[-5:], np.loadtxt("out/confidence/corner.txt")[1:], 1e-3)
