"""`pura profile`, against counts made by hand."""

import json
import shutil
from itertools import pairwise
from pathlib import Path

import pytest

from pura.config import load_config


def by_hand(model):
    """The paper's network's multiply-accumulates in one frame, without its two small score heads."""
    width = model.width
    template = (model.template_size // model.patch_size) ** 2
    search = (model.search_size // model.patch_size) ** 2
    shared = 2 * (template + search)
    tokens = shared + 2 * template
    patches = 2 * search * 3 * model.patch_size**2 * width
    # An online template attends to the shared tokens and to itself. The last block computes only their keys and values.
    attention = 2 * width * shared * tokens
    online_attention = 2 * width * 2 * template * (shared + template)
    block = 12 * width**2 * tokens + attention + online_attention
    last_block = 3 * width**2 * tokens + 9 * width**2 * shared + attention
    fusion = search * 9 * 2 * width * width
    branch = search * 9 * sum(inputs * outputs for inputs, outputs in pairwise([width, *model.head_widths]))
    head = 3 * branch + search * model.head_widths[-1] * 5
    return patches + (model.depth - 1) * block + last_block + fusion + head


def profiled(pura_command, *words):
    printed = pura_command("profile", *words, "--frames", 1, "--json", "cost.json").out
    return json.loads(Path("cost.json").read_text()), printed


@pytest.mark.slow
def test_the_papers_network_costs_what_a_hand_calculation_says(pura_command):
    cost, _ = profiled(pura_command, "--script", "pura", "--config", "vitb_256", "--tta", "none")
    assert 1 < cost["macs"] / by_hand(load_config("vitb_256").model) < 1.02
    assert cost["peak_memory_bytes"] > 4 * cost["parameters"] > 4 * 12 * 12 * 768**2


def test_a_method_with_gradients_costs_more_and_the_table_takes_the_figures(pura_command, tiny, generated):
    cost, printed = profiled(pura_command, tiny, "--tta", "tent")
    plain = cost["without_method"]
    assert 1 < plain["macs"] / by_hand(load_config(tiny).model) < 1.15
    assert cost["macs"] > plain["macs"]
    assert cost["parameters"] == plain["parameters"]
    assert cost["fps"] == pytest.approx(1000 / cost["latency_ms"])
    assert f"tiny + tent & {cost['parameters'] / 1e6:.2f} & " in printed

    Path("out").mkdir()
    shutil.copy(generated / "corner" / "init.txt", "out/corner.txt")
    data = "--dataset", "rgbt234", "--data_dir", generated / "corner"
    pura_command("analyze", "out", *data, "--profiles", "cost.json", "--report", "report")
    assert f"& {cost['fps']:.1f} &" in Path("report/overall.tex").read_text()
    pura_command("analyze", "out", *data, "--profiles", "report/.report.json", fails="not a profile")
