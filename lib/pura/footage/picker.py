"""Choosing boxes by mouse, in a page that only this computer can reach. Our OpenCV has no windows."""

import base64
import json
import logging
import secrets
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from pura.tracker.inputs import checked_first_box

log = logging.getLogger(__name__)
_MOST_BYTES = 2**14


def pick_boxes(image: np.ndarray, pixel_aspect: float = 1) -> list[list[float]]:
    """Serves the page until boxes come back. Its address holds a secret, so that no other page or user can answer."""
    secret, picked = f"/{secrets.token_urlsafe(12)}", []
    picture = base64.b64encode(cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR))[1].tobytes()).decode()
    page = (
        Path(__file__)
        .with_suffix(".html")
        .read_text("utf-8")
        .replace("PIXEL_ASPECT", f"{pixel_aspect:f}")
        .replace("PICTURE", picture)
        .encode()
    )

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self._answer(*((200, page) if self.path == secret else (404, b"")))

        def do_POST(self) -> None:
            if self.path != secret:
                return self._answer(404, b"")
            try:
                sent = json.loads(self.rfile.read(min(abs(int(self.headers["Content-Length"])), _MOST_BYTES)))
                boxes = [checked_first_box(box, image.shape[1], len(image)).tolist() for box in sent]
            except (ValueError, TypeError):
                boxes = []
            self._answer(200 if boxes else 400, b"")
            picked.extend(boxes)
            return None

        def log_message(self, *arguments: Any) -> None:
            """Requests are no news."""

        def _answer(self, status: int, body: bytes) -> None:
            self.send_response(status)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.timeout = 0.1
        log.info("draw the targets at http://127.0.0.1:%d%s", server.server_port, secret)
        while not picked:
            server.handle_request()
    log.info("picked %s", " ".join("--box " + ",".join(f"{value:g}" for value in box) for box in picked))
    return picked
