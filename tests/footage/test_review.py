"""`pura review`, as a process and in a real browser."""

import contextlib
import json
import re
import shutil
import subprocess
import sys
import time
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
from helpers import close, require
from playwright.sync_api import Error, expect, sync_playwright

from pura.data.synthetic import write_sequence
from pura.review.tracks import Edits, Tracks
from pura.scoring.metrics import overlap

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@contextlib.contextmanager
def served(*arguments):
    """Yields the address, and then kills the server outright."""
    command = [sys.executable, "-m", "pura", "review", "--no_browser", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split()[-1]
        finally:
            process.kill()


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        try:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        except Error:
            require(False, "needs chromium on the path, or playwright install chromium")
        page, errors = browser.new_page(viewport={"width": 1282, "height": 800}), []
        page.on("pageerror", lambda error: errors.append(error))
        expect.set_options(timeout=60_000)
        yield page
        assert not errors


def drag(page, stream, start, stop):
    """Between two points in the footage's pixels."""
    view = page.get_by_label(stream, exact=True).bounding_box()
    scale, middle = (
        min(view["width"] / 320, view["height"] / 240),
        np.array([view["x"] + view["width"] / 2, view["y"] + view["height"] / 2]),
    )
    page.mouse.move(*(middle + scale * (np.array(start) - [160, 120])))
    page.mouse.down()
    page.mouse.move(*(middle + scale * (np.array(stop) - [160, 120])), steps=3)
    page.mouse.up()


def settled(page):
    expect(page.locator("#timelines")).to_have_attribute("aria-busy", "false")


def edited(page, action, *arguments):
    """The targets after an edit, once they are tracked."""
    with page.expect_response(re.compile("/edits/")) as answer:
        action(*arguments)
    targets = answer.value.json()["targets"]
    settled(page)
    return targets


def go(page, frame):
    page.get_by_label("Frame", exact=True).fill(str(frame))
    expect(page.locator("body")).to_have_attribute("data-frame", str(frame))


def status_of(address, path, method="GET", body=None, **headers):
    connection = HTTPConnection("127.0.0.1", urlsplit(address).port)
    connection.request(method, path, body, headers)
    return connection.getresponse().status


def test_a_target_is_drawn_corrected_kept_over_a_kill_saved_exported_and_scored(page, pura_command):
    write_sequence(Path("street"), 60)
    labels = np.loadtxt("street/init.txt", delimiter=",")
    with served(
        "--visible", "street/visible", "--thermal", "street/infrared", "--start", 1.6, "--results_dir", "out"
    ) as address:
        page.route("**/rows/*", lambda route: (time.sleep(0.05), route.continue_()))  # as on a busy machine
        page.goto(address)
        settled(page)
        go(page, 44)  # in the dark, where only thermal shows it
        page.keyboard.press("l")
        expect(page.get_by_role("status").first).to_contain_text("no box to move")
        corner, far = labels[43, :2], labels[43, :2] + labels[43, 2:]
        close(edited(page, drag, page, "thermal", corner, far)["1"]["boxes"]["44"], labels[43], 0.6)
        middle = (corner + far) / 2
        close(
            edited(page, drag, page, "visible", middle, middle + [9, 0])["1"]["boxes"]["44"],
            labels[43] + [9, 0, 0, 0],
            1,
        )
        close(edited(page, page.keyboard.press, "Control+z")["1"]["boxes"]["44"], labels[43], 0.6)
        close(edited(page, drag, page, "thermal", far, far + [0, 2])["1"]["boxes"]["44"], labels[43] + [0, 0, 0, 2], 1)
        go(page, 50)
        # The next key comes before the moved box is sent, and neither is lost.
        assert list(edited(page, page.keyboard.type, "ln")["1"]["boxes"]) == ["44", "50"]
        assert list(edited(page, page.keyboard.press, "b")) == ["1", "2"]
        assert list(edited(page, page.keyboard.press, "Delete")) == ["1"]
        go(page, 55)
        page.keyboard.press("a")
        go(page, 57)
        before = edited(page, page.keyboard.press, "a")
        assert before["1"]["absent"] == [[55, 57]]

        secret = urlsplit(address).path
        assert [
            status_of(address, path) for path in (secret, "/", "/state", f"{secret}../review.npz", f"{secret}exact/1")
        ] == [200, *[404] * 4]
        assert status_of(address, secret, Host="example.org") == 403
        assert status_of(address, f"{secret}save", "POST", Origin="http://example.org") == 403
        version = page.request.get(f"{address}state").json()["version"]
        for sent, at in (({"1": {"boxes": {"44": [999, 9, 9, 9]}}}, version), ({"1": "x"}, version), ({}, version - 1)):
            assert status_of(address, f"{secret}edits/{at}", "PUT", json.dumps({"targets": sent})) == 400
    with served("out") as address:
        page.goto(address)
        settled(page)
        assert page.request.get(f"{address}state").json()["targets"] == before
        for button, done in (("Save •", "Saved in"), ("Export", "Exported to")):
            page.get_by_role("button", name=button).click()
            expect(page.get_by_role("status").first).to_contain_text(done)
    rows = np.loadtxt("out/tracks.csv", delimiter=",", skiprows=1)
    assert rows[:, 0].tolist() == list(range(44, 61)) and rows[rows[:, 8] == 1, 0].tolist() == [55, 56, 57]
    assert overlap(rows[:, 3:7], labels[43:]).min() > 0.5 and Path("out/overlay.mp4").exists()
    data = "--dataset_name", "custom", "--data_dir", "out/sequences"
    pura_command("test", *data, "--results_dir", "tested")
    pura_command("analyze", "tested", *data, "--json", "scores.json")
    assert json.loads(Path("scores.json").read_text())["tested"]["success"] > 0.7


def test_an_edit_costs_only_the_stretches_that_it_touches():
    def edit(*frames):
        tracks.edit(Edits(targets={1: {"boxes": dict.fromkeys(frames, (1, 2, 3, 4))}}))
        left = [stretch[1:3] for stretch in tracks.untracked()]
        tracks.rows[1][frames[0] :] = 1
        return left

    tracks = Tracks(30)
    assert [edit(5), edit(5, 20), edit(5, 10, 20), edit(5, 20)] == [[(5, 30)], [(20, 30)], [(10, 19)], [(5, 19)]]


def test_the_second_releases_tracks_open():
    (tracks := Tracks(4)).read_results(folder := Path(__file__).parents[1] / "released/v2/track", {})
    close(tracks.rows[1][1:, :5], np.loadtxt(folder / "boxes.txt"), 1e-4)
    assert tracks.as_record()["marks"] == [[1, 1, 40, 130, 20, 60]] and not tracks.untracked()


def test_what_cannot_be_reviewed_is_named(pura_command, generated, monkeypatch):
    pura_command("review", "nowhere", fails="give --visible")
    pura_command("review", "--visible", "rtsp://127.0.0.1:1/a", fails="record the stream")
    Path("mot.txt").touch()
    pura_command(
        "review", "--visible", generated / "corner" / "visible", "--results_dir", ".", fails="would be replaced"
    )
    monkeypatch.setitem(sys.modules, "flask", None)
    pura_command("review", "nowhere", fails="pip install '.[review]'")
