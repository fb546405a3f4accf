"""The review page follows the user, explains itself, and holds still."""

import shutil
import time
from pathlib import Path

import numpy as np
import pytest
from helpers import close
from playwright.sync_api import expect
from serving import STREET, drag, draw, edited, go, in_process, opened, press, settled, state_of, status, street

from pura.media.images import read_image
from pura.review.session import Session
from pura.review.tracks import Tracks

pytestmark = pytest.mark.slow
NEW = *STREET, "--results_dir", "out"


@pytest.fixture
def page(pages):
    """A review of 30 frames, with one target."""
    labels = street(30)
    with in_process(*NEW) as address:
        page = opened(pages(), address)
        draw(page, labels[0])
        yield page


def shown_frame(page):
    return int(page.locator("body").get_attribute("data-frame"))


def test_tracking_works_outward_from_the_view_and_goes_on_where_it_stopped(pages, monkeypatch):
    def add(tracks, stretch, frame, result):
        tracked.append(frame)
        return usual(tracks, stretch, frame, result)

    box = street(2)[0].tolist()
    np.save("long.npy", [read_image(min(Path("street/visible").iterdir()))[..., 1]] * 600)
    tracked, usual = [], Tracks.add
    monkeypatch.setattr(Tracks, "add", add)
    with in_process("--visible", "long.npy", "--results_dir", "out") as address:
        request = pages().request
        for target, frame in ((None, 1), (1, 400)):
            operation = {"kind": "box", "target": target, "frame": frame, "box": box}
            assert request.post(f"{address}edits", data={"key": str(frame), "operations": [operation]}).ok
        while len(tracked) < 80:
            time.sleep(0.01)
        request.post(f"{address}stop")
        assert {399, 401} <= set(tracked)
        settled_page = opened(pages(), address)
        status(settled_page).to_contain_text("Some frames are untracked")
        press(settled_page, "Track", "Tracked.")
    forward = [frame for frame in tracked if frame > 400]
    assert forward == list(range(401, 601))


def test_an_event_before_the_first_box_is_a_span_with_a_sentence(pages):
    street(30)
    paths = sorted(Path("street/infrared").iterdir())
    for path in paths[10:22]:
        shutil.copy(paths[9], path)
    with in_process(*NEW) as address:
        span = opened(pages(), address).locator("#events span")
        assert "to 22: the thermal picture is frozen, so the other" in span.get_attribute("title")
        assert span.bounding_box()["width"] > 50


def test_nothing_moves_when_a_job_starts_or_a_message_is_long(page, monkeypatch):
    def places():
        return [part.bounding_box() for part in page.locator("header button, main").all()]

    before = places()
    monkeypatch.setattr(Session, "_watched_frames", lambda *arguments: time.sleep(1) or 1 / 0)
    page.get_by_role("button", name="Save").click()
    status(page).to_contain_text("Saving")
    assert places() == before
    status(page).to_contain_text("Failed")
    message = page.locator("#status")
    message.evaluate("part => part.textContent = 'word '.repeat(200)")
    assert message.evaluate("part => part.scrollHeight <= part.clientHeight")
    assert places() == before


def test_each_control_says_what_it_does(page):
    assert all(len(button.get_attribute("title")) > 14 for button in page.locator("button").all())
    page.keyboard.press("?")
    expect(page.get_by_role("dialog")).to_contain_text("next doubtful")
    page.keyboard.press("Escape")
    page.keyboard.press("a")
    status(page).to_contain_text("An absent stretch is open")


def test_a_box_and_a_frame_can_be_typed(page):
    page.get_by_label("Go to frame").fill("7")
    page.keyboard.press("Enter")
    expect(page.locator("body")).to_have_attribute("data-frame", "7")
    page.locator("[name=w]").fill("31.5")
    assert edited(page, page.keyboard.press, "Enter")["1"]["boxes"]["7"][2] == 31.5


def test_a_box_keeps_its_size_at_the_pictures_edge(page):
    x, y, w, h = state_of(page)["targets"]["1"]["boxes"]["1"]
    moved = edited(page, drag, page, "visible", [x + w / 2, y + h / 2], [2, y + h / 2])["1"]["boxes"]["1"]
    close(moved, [0, y, w, h], 0.5)


def test_a_zoomed_view_follows_the_target(page):
    for _ in range(6):
        page.keyboard.press("+")
    go(page, 30)
    view = page.get_by_label("visible", exact=True)
    view.hover()
    assert view.evaluate("canvas => canvas.style.cursor") == "move"


def test_a_box_that_cannot_be_sent_stays_in_view(page):
    page.route("**/edits", lambda route: route.abort())
    page.keyboard.press("n")
    picture = page.get_by_label("visible", exact=True)
    before = picture.evaluate("canvas => canvas.toDataURL()")
    drag(page, "visible", [200, 30], [240, 70])
    status(page).to_contain_text("Edits not kept yet: 1")
    assert picture.evaluate("canvas => canvas.toDataURL()") != before


def test_the_counter_stays_with_the_picture_while_the_server_is_down(page):
    page.route("**/*", lambda route: route.abort())
    page.keyboard.press("Shift+ArrowRight")
    status(page).to_contain_text("The server has stopped")
    expect(page.get_by_label("Go to frame")).to_have_value("1")
    page.unroute("**/*")
    page.keyboard.press("ArrowRight")
    expect(page.locator("body")).to_have_attribute("data-frame", "2")


def test_a_save_reports_while_no_target_is_chosen(page):
    page.keyboard.press("n")
    press(page, "Save", "Saved in")


def test_next_doubtful_goes_into_a_stretch_that_begins_next(pages, pura_command):
    street(6)
    pura_command("track", *NEW, "--config", "tiny", "--box", "9,9,30,30", "--box", "12,12,30,30")
    lines = Path("out/tracks.csv").read_text().splitlines()
    Path("out/tracks.csv").write_text("\n".join([*lines[:3], *(f"{line[:-1]}1" for line in lines[3:])]))
    with in_process("out") as address:
        page = opened(pages(), address)
        page.keyboard.press("d")
        status(page).to_contain_text("is lost here")
        assert shown_frame(page) == 2


def test_a_slow_machine_skips_frames_and_play_starts_again_at_the_end(page):
    asked = []
    page.route("**/exact/*", lambda route: (asked.append(route.request.url), time.sleep(0.2), route.continue_()))
    page.keyboard.press("Space")
    expect(page.locator("body")).to_have_attribute("data-frame", "30")
    assert len(asked) < 12
    expect(page.locator("#play")).to_have_text("Play")
    page.keyboard.press("Space")
    expect(page.locator("body")).not_to_have_attribute("data-frame", "30")


def test_a_drag_during_playback_stays_on_its_frame(page):
    page.keyboard.press("n")
    page.keyboard.press("Space")
    page.mouse.move(300, 200)
    page.mouse.down()
    frame = shown_frame(page)
    time.sleep(0.3)
    page.mouse.move(340, 240, steps=3)
    assert list(edited(page, page.mouse.up)["2"]["boxes"]) == [str(frame)]


def test_brackets_go_to_the_users_boxes(page):
    go(page, 12)
    edited(page, page.keyboard.press, "l")
    settled(page)
    for key, frame in (("[", "1"), ("]", "12")):
        page.keyboard.press(key)
        expect(page.locator("body")).to_have_attribute("data-frame", frame)
