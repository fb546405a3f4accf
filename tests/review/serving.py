"""`pura review` as a process, and the ways to drive its page."""

import contextlib
import os
import re
import subprocess
import sys
import threading
from http.client import HTTPConnection
from pathlib import Path
from unittest import mock
from urllib.parse import urlsplit

import numpy as np
from playwright.sync_api import expect

from pura.cli.main import main
from pura.datasets.synthetic import write_sequence
from pura.review.server import open_server

STREET = "--visible", "street/visible", "--thermal", "street/infrared"


@contextlib.contextmanager
def served(*arguments, command=("review", "--no_browser")):
    """Yields the address, and then kills the server outright."""
    words = [sys.executable, "-m", "pura", *command, *map(str, arguments)]
    environment = os.environ | {"XDG_CACHE_HOME": str(Path("cache").resolve()), "BROWSER": "true"}
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            yield process.stdout.readline().split()[-1]
        finally:
            process.kill()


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
    with page.expect_response(re.compile("/edits")) as answer:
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


def opened(page, address):
    page.goto(address)
    settled(page)
    return page


def status(page):
    return expect(page.get_by_role("status").first)


def state_of(page):
    return page.request.get(f"{page.url.partition('#')[0]}state").json()


def street(frames, name="street", seed=0):
    write_sequence(Path(name), frames, seed)
    return np.loadtxt(f"{name}/init.txt", delimiter=",")


def draw(page, box, stream="visible"):
    return edited(page, drag, page, stream, box[:2], np.add(box[:2], box[2:]))


def press(page, name, until):
    page.get_by_role("button", name=re.compile(f"^{name}")).click()
    status(page).to_contain_text(until)


def mark_absent(page, first, last):
    go(page, first)
    page.keyboard.press("a")
    go(page, last)
    return edited(page, page.keyboard.press, "a")


@contextlib.contextmanager
def in_process(*arguments):
    """As `served`, but quicker to start, and open to monkeypatching. New footage gets `tiny`."""
    sessions = []
    tracker = ["--config", "tiny"] if "--results_dir" in arguments else []
    with mock.patch("pura.cli.review._serve", lambda session, _: sessions.append(session)):
        assert main(["review", *map(str, arguments), *tracker]) == 0
    (session,) = sessions
    with mock.patch.dict(os.environ, XDG_CACHE_HOME=str(Path("cache").resolve())):
        server, address = open_server(session, 0)
    session.begin()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield address
    finally:
        server.shutdown()
        session.close()
