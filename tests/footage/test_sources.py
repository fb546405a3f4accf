"""Which images are paired. Each image's grey level is its number."""

import contextlib
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from helpers import close, lossless_video

from pura.errors import PuraError
from pura.footage.pairing import Footage
from pura.media.video import Video


def flat(numbers):
    return [np.full((32, 48), number, np.uint8) for number in numbers]


def folder(name, numbers):
    Path(name).mkdir()
    for number, image in zip(numbers, flat(numbers), strict=True):
        cv2.imwrite(f"{name}/{name}{number}.png", image)
    return name


def partners(footage):
    return [None if pair.thermal is None else int(pair.thermal.flat[0]) for pair in footage.pairs()]


@pytest.mark.parametrize(
    ("numbers", "expected"),
    [
        (range(1, 8), [1, 2, 3, 4, 5, 6, 7]),
        (range(7), [0, 1, 2, 3, 4, 5, 6]),
        (range(101, 108), [101, 102, 103, 104, 105, 106, 107]),
        (range(3, 8), [None, None, 3, 4, 5, 6, 7]),
        ([1, 4, 7], [1, 2, 3, 4, 5, 6, 7]),
    ],
)
def test_folders_are_paired_by_their_numbers(numbers, expected):
    assert partners(Footage(folder("v", range(1, 8)), folder("t", numbers))) == expected


def test_videos_are_paired_by_time():
    visible, thermal = lossless_video("v.mkv", flat(range(30))), lossless_video("t.mkv", flat(range(9)), rate=9)
    nearest = [min(round(number * 9 / 30 - 0.01), 8) for number in range(30)]
    close(partners(Footage(visible, thermal)), nearest, 1)
    assert partners(Footage(visible, visible, offset=-0.5)) == [*range(15, 30), *[None] * 15]
    late = lossless_video("late.mkv", flat(range(15, 30)), first_frame=15)
    assert partners(Footage(visible, late)) == [None] * 15 + list(range(15, 30))
    np.save("t.npy", flat(range(10)))
    assert partners(Footage(visible, "t.npy", rates=[10]))[::3] == list(range(10))


def test_a_stacked_picture_from_standard_input():
    video = lossless_video("b.mkv", [np.vstack(flat([number, 9 - number])) for number in range(3)])
    code = "from pura.footage.pairing import Footage; pairs = Footage('-', None, 'stacked').pairs(); "
    code += "print([int(pair.thermal.max()) for pair in pairs])"
    done = subprocess.run([sys.executable, "-c", code], input=Path(video).read_bytes(), capture_output=True, check=True)
    assert done.stdout.strip() == b"[9, 8, 7]"


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_any_frame_of_a_video_can_be_read_and_equals_opencvs(name):
    with av.open(name, "w") as container:
        stream = container.add_stream("libx264", 25, {"g": "8"})
        stream.codec_context.width, stream.codec_context.height = 48, 32
        for image in flat(range(0, 240, 8)):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "gray")))
        container.mux(stream.encode())
    capture, video = cv2.VideoCapture(name), Video.open(Path(name))
    expected = [capture.read()[1][..., ::-1] for _ in range(30)]
    assert len(video) == 30
    for index in (17, 18, 3, 29, 0, 8):
        close(video[index].read(), expected[index], 2)


class Camera(threading.Thread):
    """An RTSP server on the loopback address that hangs up after each 40 frames, and stops after `visits`."""

    def __init__(self, visits):
        super().__init__(daemon=True)
        self.listener, self.visits, self.sent = socket.create_server(("127.0.0.1", 0)), visits, 0
        self.address = f"rtsp://user:secret@127.0.0.1:{self.listener.getsockname()[1]}/cam"

    def run(self):
        with self.listener:
            for _ in range(self.visits):
                with self.listener.accept()[0] as client, contextlib.suppress(OSError):
                    self.greet(client)
                    self.play(client)

    def greet(self, client):
        sdp = "v=0\r\ns=cam\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:0\r\n"
        for sequence, request in enumerate(iter(lambda: client.recv(4096), b""), 1):
            body = sdp * request.startswith(b"DESCRIBE")
            transport = "Transport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n" * request.startswith(b"SETUP")
            head = f"RTSP/1.0 200 OK\r\nCSeq: {sequence}\r\nSession: 1\r\n{transport}Content-Length: {len(body)}"
            client.sendall(f"{head}\r\n\r\n{body}".encode())
            if request.startswith(b"PLAY"):
                return

    def play(self, client):
        encoder, sequence = av.CodecContext.create("libx264", "w"), 0
        encoder.width, encoder.height, encoder.pix_fmt, encoder.options = (
            48,
            32,
            "yuv420p",
            {"tune": "zerolatency", "qp": "0"},
        )
        for number in range(40):
            self.sent += 1
            frame = av.VideoFrame.from_ndarray(flat([3 * self.sent])[0], "gray")
            frame.pts = number
            units = b"".join(map(bytes, encoder.encode(frame))).split(b"\0\0\1")[1:]
            for place, unit in enumerate(units, 1):
                sequence += 1
                head = bytes([128, 96 + 128 * (place == len(units))]) + sequence.to_bytes(2, "big")
                packet = head + (3600 * number).to_bytes(4, "big") + bytes(4) + unit.rstrip(b"\0")
                client.sendall(b"$\0" + len(packet).to_bytes(2, "big") + packet)
            time.sleep(0.01)


def test_a_live_stream_skips_stale_frames_and_reconnects():
    camera, seen = Camera(visits=2), []
    camera.start()
    for pair in Footage(camera.address, None, patience=1).pairs():
        seen.append(round(pair.visible.mean() / 3))
        time.sleep(0.1)
    assert seen == sorted(seen)
    assert len(seen) < 40
    assert seen[0] <= 40
    assert seen[-1] >= 78
    with pytest.raises(PuraError, match=r"^rtsp://127.0.0.1:\d+/cam: cannot be opened"):
        next(Footage(camera.address, None).pairs())
