"""What goes into a paper."""

import csv
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pypdf
import pytest
from scipy.io import savemat

from pura.datasets.ground_truth import load_ground_truth
from pura.datasets.registry import BENCHMARKS
from pura.report.analysis_plots import Plots
from pura.report.strip import most_different_frames
from pura.report.table import Column, Table, ranked
from pura.scoring.analysis import analyze
from pura.scoring.result_files import write_rows


def write_results(folder, truth, offset):
    for name, labels in truth.labels.items():
        write_rows(Path(folder) / f"{name}.txt", labels.boxes[0] + [offset, 0, 0, 0])
        write_rows(Path(folder) / f"{name}_time.txt", np.full((len(labels.frames), 1), 0.05))
    return Path(folder)


def test_the_best_two_are_marked_with_ties_but_never_the_last():
    assert [number.place for number in ranked([5, 7.04, 6, 7.01, np.nan])] == [0, 1, 2, 1, 0]
    assert [number.place for number in ranked([3, 2], lowest_wins=True)] == [0, 1]


def test_a_large_table_is_cut_into_floats_and_loses_no_cell():
    rows = [[f"row{row}", *(ranked([row + 1000 * column] * 3) for column in range(12))] for row in range(100)]
    latex = Table("Scores", [Column("sequence"), *(Column(f"t{at}", "abc") for at in range(12))], rows).latex()
    floats = re.findall(r"begin\{table\*\}(.*?)end\{table\*\}", latex, re.DOTALL)
    assert all(one.count(r"\\") <= 46 and max(line.count("&") for line in one.splitlines()) <= 5 for one in floats)
    assert len(set(re.findall(r"\d+\.0", latex))) == 1200
    assert r"\toprule" in latex


def test_a_tracker_keeps_its_colour_and_the_legend_covers_nothing(generated):
    truth = load_ground_truth("rgbt234", generated)
    folders = [write_results(f"t{offset}", truth, offset) for offset in range(12, 0, -1)]
    order = [folder.name for folder in folders]
    styles = []
    for chosen in (folders, folders[-2:]):
        analysis = analyze(chosen, truth)
        figure = Plots(analysis, order).curves(analysis.success)
        figure.draw_without_rendering()
        legend, axes = figure.legends[0].get_window_extent(), figure.axes[0]
        assert legend.y1 <= axes.get_tightbbox().y0
        assert 0 <= legend.x0 < legend.x1 <= figure.bbox.x1
        styles.append([(tuple(line.get_color()), line.get_linestyle()) for line in axes.lines])
    assert len(set(styles[0])) == 12
    assert styles[0][:2] == styles[1]
    assert analysis.methods[0].frames_per_second() == pytest.approx(20)


@pytest.mark.slow
def test_one_table_over_several_benchmarks_with_display_names(pura_command, tmp_path):
    gtot, rgbt210 = (load_ground_truth(name) for name in ("gtot", "rgbt210"))
    for folder, truth, offset in (("a/gtot", gtot, 9), ("a/rgbt210", rgbt210, 9), ("b", gtot, 1)):
        for name, labels in list(truth.labels.items())[:2]:
            write_rows(Path(folder) / f"{name}.txt", labels.boxes[0] + [offset, 0, 0, 0])
    names = "--names", "Theirs", "Ours"
    pura_command("analyze", "--dataset_name", "GTOT,rgbt210", "a", "b", *names, "--allow_partial", "--report", "out")
    header, theirs, ours, *_ = csv.reader((tmp_path / "out" / "benchmarks.csv").read_text().splitlines())
    assert header == ["tracker", "GTOT MPR", "GTOT MSR", "RGBT210 PR", "RGBT210 SR"]
    assert (ours[0], ours[3:], theirs[0]) == ("Ours", ["", ""], "Theirs")
    assert float(theirs[4]) > 0
    assert r"\multicolumn{2}{c}{GTOT}" in (tmp_path / "out" / "benchmarks.tex").read_text()
    pura_command("analyze", "a", "--dataset_name", "gtot", *names, fails="--names has 2 for 1")
    both = "analyze", "a", "b", "--allow_partial", "--dataset_name"
    pura_command(*both, "gtot,rgbt210", "--baseline", "b", fails="the baseline b has no RGBT210 results")
    printed = pura_command(*both, "gtot", "--names", "ours_010", "ours_050").out
    assert "ours_010" in printed
    assert "ours_050" in printed
    assert "±" not in printed


def test_attributes_come_from_the_toolkits_matlab_files(pura_command, tmp_path, caplog):
    truth, keys = load_ground_truth("gtot"), ("OCC", "LSV", "FM", "LI", "TC", "SO", "DEF")
    names = np.array(list(truth.labels)[::-1], object)[:, None]
    (tmp_path / "kit" / "sequencesAttr").mkdir(parents=True)
    flags = {key: (np.arange(50) == at)[:, None].astype(np.uint8) for at, key in enumerate(keys)}
    savemat("kit/sequencesAttr/AttrMat.mat", {"seqName": names, **flags})
    pura_command(
        "analyze", write_results("t", truth, 3), "--dataset_name", "gtot", "--toolkit", "kit", "--json", "s.json"
    )
    scores = json.loads((tmp_path / "s.json").read_text())["t"]
    assert scores["attributes"]["FM"] == pytest.approx(scores["sequences"][names[2, 0]])
    keys = ["TB", "CM", "EI", "DEF", "PO", "FO", "SV", "TC", "FM", "BC", "OV", "LR", "TVS"]
    savemat("lt.mat", {"attrs": {"SequencesName": np.array(["a", "b"], object), **dict.fromkeys(keys, [0, 1])}})
    found = BENCHMARKS.named("vtuav_lt").attributes(["a", "B"], {"attrmat_lt.mat": tmp_path / "lt.mat"})
    assert found == dict.fromkeys(keys, {"B"})
    (tmp_path / "kit" / "sequencesAttr" / "AttrMat.mat").write_text("no")
    pura_command("analyze", "t", "--dataset_name", "gtot", "--toolkit", "kit", fails="not the toolkit's table")


def test_the_strip_takes_the_frames_where_two_trackers_differ(generated):
    sequence = BENCHMARKS.named("rgbt234").open(generated / "bridge")
    right = sequence.labels.boxes[0]
    wrong = right + np.isin(np.arange(12), [2, 3, 5, 8, 10, 11])[:, None] * [6, 0, 0, 0]
    assert most_different_frames(sequence, right, wrong) == [3, 4, 6, 9, 11, 12]


@pytest.fixture
def close_rivals(generated):
    """The arguments that analyze three trackers whose scores lie close together. The worst comes first."""
    truth = load_ground_truth("rgbt234", generated)
    folders = [write_results(name, truth, offset) for name, offset in (("ours", 2.4), ("a", 2), ("b", 2.2))]
    return *folders, "--dataset_name", "rgbt234", "--data_dir", generated


def first_cells(path):
    return [row[0] for row in csv.reader(Path(path).read_text().splitlines())][1:]


def test_rows_keep_the_given_order_unless_they_are_sorted(pura_command, close_rivals):
    given, by_success = (pura_command("analyze", *close_rivals, *more).out for more in ([], ["--sort"]))
    assert re.findall(r"^(ours|a|b) ", given, re.MULTILINE) == ["ours", "a", "b"]
    assert re.findall(r"^(ours|a|b) ", by_success, re.MULTILINE) == ["a", "b", "ours"]


def test_quoted_rows_are_marked_and_compete_for_the_best_score(pura_command, close_rivals):
    Path("papers.csv").write_text("Scores\ntracker;RGBT234 msr;LasHeR SR\nViPT;99,5;52,5\nOther;-;50\n")
    pura_command("analyze", *close_rivals, "--quoted", "papers.csv", "--report", "paper")
    latex = Path("paper/overall.tex").read_text()
    assert first_cells("paper/overall.csv")[:4] == ["ViPT†", "ours", "a", "b"]
    assert r"ViPT$^\dagger$ & - & \textbf{99.5}" in latex
    assert r"\label{tab:paper-overall}" in latex
    Path("papers.csv").write_text("tracker,RGBT234 MSR\nViPT,0.617\n")
    pura_command("analyze", *close_rivals, "--quoted", "papers.csv", fails="in per cent")


def test_each_axis_of_a_radar_has_its_own_range_and_the_highlighted_tracker_lies_on_top(generated, close_rivals):
    truth = replace(
        load_ground_truth("rgbt234", generated), attributes=dict(zip("ABC", np.eye(3, dtype=bool), strict=True))
    )
    analysis = analyze(close_rivals[:3], truth)
    (axes,) = Plots(analysis, ["ours", "a", "b"], "ours").radar(analysis.success).axes
    scores = [100 * method.score(analysis.success, truth.attributes["A"]) for method in analysis.methods]
    assert axes.get_xticklabels()[0].get_text() == f"A\n{min(scores):.1f}–{max(scores):.1f}"
    assert np.ptp([line.get_ydata() for line in axes.lines], axis=0).max() == pytest.approx(0.75)
    assert max(axes.lines, key=lambda line: line.get_zorder()) is axes.lines[-1]


@pytest.mark.slow
def test_a_figure_of_several_real_sequences_stays_under_a_megabyte(pura_command, real_data):
    data = real_data / "RGBT234"
    results = write_results("ours", load_ground_truth("rgbt234", data), 2)
    flags = "--dataset_name", "rgbt234", "--data_dir", data, "--sequence", "aftertree", "elecbike3"
    pura_command("show", *flags, results, "--highlight", "ours")
    pdf = Path("output/pictures/sequences.pdf")
    (page,) = pypdf.PdfReader(pdf).pages
    assert pdf.stat().st_size < 10**6
    assert len(page.images) == 2 * 2 * 6
    assert "Ground truth" in page.extract_text()
    pura_command("show", *flags, "--severities", "--search_region")
    (page,) = pypdf.PdfReader("output/pictures/elecbike3_severities.pdf").pages
    assert page.images[0].image.size == (256, 256)
