"""`pura review` as a process, and the ways to drive its page."""

import contextlib
import os
import re
import subprocess
import sys
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
from playwright.sync_api import expect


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
