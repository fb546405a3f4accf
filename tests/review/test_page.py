"""The review page in a real browser."""

import json
import re
import time
from pathlib import Path
from urllib.parse import urlsplit

import cv2
import numpy as np
import pytest
from helpers import close
from playwright.sync_api import expect
from serving import STREET, drag, draw, edited, go, opened, press, served, settled, state_of, status, status_of, street

from pura.cli.main import main
from pura.datasets.synthetic import write_sequence
from pura.footage.outputs import Outputs
from pura.media.images import read_image
from pura.scoring.metrics import overlap

pytestmark = pytest.mark.slow


def test_a_target_is_drawn_corrected_kept_over_a_kill_saved_exported_and_scored(pages, pura_command):
    page = pages()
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
        page.keyboard.press("Delete")  # a second press takes no other target
        page.keyboard.press("1")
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
        box = {"kind": "box", "target": 1, "frame": 44, "box": [9, 9, 9, 9]}
        for operation in (box | {"box": [999, 9, 9, 9]}, box | {"frame": 2}, "x"):
            assert (
                status_of(address, f"{secret}edits", "POST", json.dumps({"key": "a", "operations": [operation]})) == 400
            )
    with served("out") as address:
        page.goto(address)
        settled(page)
        assert page.request.get(f"{address}state").json()["targets"] == before
        for button, done in (("Save •", "Saved in"), ("Export", "Exported to")):
            page.get_by_role("button", name=button).click()
            expect(page.get_by_role("status").first).to_contain_text(done)
    rows = np.loadtxt("out/tracks.csv", delimiter=",", skiprows=1)
    assert rows[:, 0].tolist() == list(range(41, 61))
    assert rows[rows[:, 8] == 1, 0].tolist() == [55, 56, 57]
    assert overlap(rows[:, 3:7], labels[40:]).min() > 0.5
    assert Path("out/overlay.mp4").exists()
    data = "--dataset_name", "custom", "--data_dir", "out/sequences"
    pura_command("test", *data, "--results_dir", "tested")
    pura_command("analyze", "tested", *data, "--json", "scores.json")
    assert json.loads(Path("scores.json").read_text())["tested"]["success"] > 0.7


def test_a_stopped_track_goes_on_and_is_saved_whole(pages, monkeypatch):
    def add(outputs, number, *rest):
        if number == 7:
            raise KeyboardInterrupt
        usual(outputs, number, *rest)

    labels, usual = street(10), Outputs.add
    monkeypatch.setattr(Outputs, "add", add)
    boxes = "--box", ",".join(map(str, labels[0])), "--box", "200,30,40,40", "--tta", "auto"
    assert main(["track", *STREET, *boxes, "--results_dir", "out"]) == 130
    before = {path.name: path.read_bytes() for path in Path("out").glob("[!.]*")}
    with served("out") as address:
        page = opened(pages(), address)
        assert not state_of(page)["untracked"]
        assert before.items() <= {path.name: path.read_bytes() for path in Path("out").iterdir()}.items()
        page.keyboard.press("n")
        inside_the_second = [210, 40, 50, 50]
        targets = draw(page, inside_the_second)
        assert list(targets) == ["1", "2", "3"]
        assert targets["2"]["boxes"] == {"1": [200, 30, 40, 40]}
        press(page, "Save", "Saved in")
    rows = np.loadtxt("out/tracks.csv", delimiter=",", skiprows=1)
    assert np.bincount(rows[:, 2].astype(int)).tolist() == [0, 10, 10, 10]
    assert Path("out/shift.png").exists()
    close(np.loadtxt("out/shift.txt")[:6], np.array(before["shift.txt"].split(), float), 1e-3)


def test_two_tabs_merge_and_undo_is_each_tabs_own(pages):
    street(4)
    with served(*STREET, "--results_dir", "out") as address:
        first, second = opened(pages(), address), opened(pages(), address)
        draw(first, [20, 20, 30, 30])
        assert list(draw(second, [120, 20, 30, 30])) == ["1", "2"]
        expect(first.get_by_role("button", name="Target 2")).to_be_visible()  # while it is idle
        assert list(edited(first, first.keyboard.press, "Control+z")) == ["2"]
        assert list(edited(first, first.keyboard.press, "Control+Shift+z")) == ["1", "2"]
        first.keyboard.press("n")
        top = first.get_by_label("visible", exact=True).bounding_box()
        for place in range(5):
            first.keyboard.press("n")
            draw(first, [20 + 50 * place, 150, 20, 20])
        expect(first.get_by_role("button", name="Target 7")).to_be_in_viewport()
        assert first.get_by_label("visible", exact=True).bounding_box() == top


def test_other_footage_with_overwrite_is_what_the_folder_then_opens(pages, pura_command):
    street(4, "first")
    labels = street(6, seed=1)
    pura_command("track", "--visible", "first/visible", "--box", "9,9,30,30", "--results_dir", "out")
    command = *STREET, "--results_dir", "out", "--overwrite"
    with served(*command) as address:
        page = opened(pages(), address)
        assert state_of(page)["targets"] == {}
        drawn = draw(page, labels[0])
    for arguments in (["out"], command):
        with served(*arguments) as address:
            assert state_of(opened(page, address))["targets"] == drawn
            assert page.request.get(f"{address}footage").json()["last"] == 6


def test_an_edit_made_while_the_server_is_down_is_sent_when_it_is_back(pages):
    street(4)
    with served(*STREET, "--results_dir", "out") as address:
        page = opened(pages(), address)
        old = page.request.get(re.sub(r"/[^/]+/$", "/old/", address))
        assert "prints the present one" in old.text()
    drag(page, "visible", [20, 20], [60, 60])
    status(page).to_contain_text("Edits not kept yet: 1")
    with served(*STREET, "--results_dir", "out"):
        expect(page.get_by_role("button", name="Target 1")).to_be_visible()
        assert list(state_of(page)["targets"]) == ["1"]


def test_a_box_drawn_during_a_save_is_kept_and_a_save_waits_for_the_tracking(pages):
    labels = street(40)
    with served(*STREET, "--results_dir", "out") as address:
        page = opened(pages(), address)
        page.route("**/state", lambda route: None)  # the page then shows the state after its own last request
        with page.expect_response(re.compile("/edits")):
            drag(page, "visible", labels[0, :2], labels[0, :2] + labels[0, 2:])
        expect(page.get_by_role("button", name="Save")).to_be_enabled()
        waiting = page.request.post(f"{address}save").json()
        assert (waiting["job"], waiting["waiting"]) == ("tracking", ["saving"])
        while state_of(page)["job"] == "tracking":
            time.sleep(0.01)
        operation = {"kind": "box", "target": None, "frame": 40, "box": [200, 30, 40, 40]}
        page.request.post(f"{address}edits", data={"key": "a", "operations": [operation]})
        page = opened(pages(), address)
        assert list(state_of(page)["targets"]) == ["1", "2"]
        assert not state_of(page)["saved"]
    assert len(np.loadtxt("out/tracks.csv", delimiter=",", skiprows=1)) >= 40


def test_export_has_every_target_the_cameras_pictures_and_only_the_users_absences(pages):
    labels = street(12)
    for path in Path("street/infrared").iterdir():  # black-hot, which the tracker is shown inverted
        cv2.imwrite(str(path), 255 - cv2.imread(str(path)))
    for stream in ("visible", "infrared"):
        for path in sorted(Path("street", stream).iterdir())[8:10]:
            cv2.imwrite(str(path), np.full((240, 320, 3), 90, np.uint8))
    with served(*STREET, "--results_dir", "out") as address:
        page = opened(pages(), address)
        for box in (labels[0], [200, 30, 40, 40], [250, 150, 30, 30]):
            page.keyboard.press("n")
            draw(page, box)
        press(page, "Export", "unchecked frames, from this one on")
        press(page, "Export", "Exported to")
        go(page, 1)
        page.keyboard.press("3")
        edited(page, page.keyboard.press, "Delete")
        page.keyboard.press("1")
        go(page, 9)
        page.keyboard.press("a")
        edited(page, page.keyboard.press, "a")
        press(page, "Export", "unchecked frames")
        press(page, "Export", "where the tracker was lost")
    assert sorted(path.name for path in Path("out/sequences").iterdir()) == ["visible_1", "visible_2"]
    exported = np.loadtxt("out/sequences/visible_1/groundtruth.txt", delimiter=",")
    assert np.flatnonzero(~exported.any(1)).tolist() == [8]
    assert set(np.loadtxt("out/tracks.csv", delimiter=",", skiprows=1)[:, 2]) == {1, 2}
    thermal = read_image(Path("out/sequences/visible_1/infrared/000001.jpg")).astype(int)
    assert np.abs(thermal - read_image(min(Path("street/infrared").iterdir()))).mean() < 3


def test_a_correction_after_one_camera_has_zoomed_keeps_the_streams_aligned(pages):
    labels = street(34)
    zoom = cv2.getRotationMatrix2D((100, 150), 0, 1.6)
    for path in sorted(Path("street/infrared").iterdir())[10:]:
        cv2.imwrite(str(path), cv2.warpAffine(cv2.imread(str(path)), zoom, (320, 240)))
    with served(*STREET, "--results_dir", "out", "--align", "off") as address:
        page = opened(pages(), address)
        draw(page, labels[0])
        assert [11, "thermal", "zoom"] in state_of(page)["events"]
        operation = {"kind": "box", "target": 1, "frame": 16, "box": labels[15].tolist()}
        page.request.post(f"{address}edits", data={"key": "a", "operations": [operation]})
        press(opened(page, address), "Save", "Saved in")
    assert overlap(np.loadtxt("out/boxes.txt")[15:, :4], labels[15:]).min() > 0.6


def test_next_doubtful_stops_at_a_jump_and_where_two_targets_meet(pages, pura_command):
    street(12)
    places = {1: [20] * 4 + [120] * 8, 2: [250] * 8 + [230, 200, 170, 140]}
    rows = [f"{frame},{target},{x},20,40,40" for target, xs in places.items() for frame, x in enumerate(xs, 1)]
    Path("boxes.csv").write_text("\n".join(["frame,id,x,y,w,h", *rows]))
    pura_command("track", "--visible", "street/visible", "--boxes", "boxes.csv", "--results_dir", "out")
    with served("out") as address:
        page = opened(pages(), address)
        for frame in (5, 12):
            page.keyboard.press("d")
            expect(page.locator("body")).to_have_attribute("data-frame", str(frame))


def test_pick_opens_the_review_page(pages):
    labels = street(40)[:5]
    with served(*STREET, "--end", 0.19, "--results_dir", "out", command=("track", "--pick")) as address:
        page = opened(pages(), address)
        draw(page, labels[0], "thermal")
        press(page, "Save", "Saved in")
    assert overlap(np.loadtxt("out/boxes.txt")[:, :4], labels).min() > 0.6
