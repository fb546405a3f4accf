"""Cameras and network streams. A thread reads them as fast as they come, so a slow tracker skips frames."""

import functools
import logging
import re
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pura.errors import PuraError
from pura.footage.sources import STANDARD_INPUT, TimedImage
from pura.media.video import DEFAULT_RATE, decoded, open_video
from pura.media.video_pictures import pixels_of

log = logging.getLogger(__name__)
_TIMEOUT, _RETRY_AFTER = 10, 0.5  # seconds
_KEPT = 32  # the latest frames, for pairing with a stream that lags
_CAMERAS = {"linux": ("v4l2", "/dev/video{}"), "darwin": ("avfoundation", "{}"), "win32": ("dshow", "video={}")}


def is_live(location: str) -> bool:
    """Whether a location names a camera or a network stream."""
    return bool(re.match(r"[a-z][a-z\d+]+://|camera:|/dev/video\d", location, re.IGNORECASE))


class LiveSource:
    """A camera or a network stream. Its images are timed by their arrival."""

    def __init__(self, location: str, is_thermal: bool, patience: float) -> None:
        self.location, self.is_thermal, self.patience = location, is_thermal, patience
        self.name = re.sub(r"(?<=://)[^/]*@|\?.*", "", location)  # without a password or a token
        self.recent: deque[TimedImage] = deque(maxlen=_KEPT)
        self.arrived = 0
        self.ended = threading.Event()
        self.changed = threading.Condition()
        self.arrived_at_stop = -1
        self.deadline = 0.0
        container = self._open()
        self.rate = float(container.streams.video[0].guessed_rate or DEFAULT_RATE)
        self.thread = threading.Thread(target=self._read, args=[container], daemon=True)
        self.thread.start()

    def newest(self) -> Iterator[tuple[int, TimedImage]]:
        """Each time the latest frame, with its number among all that have arrived."""
        number = 0
        while True:
            with self.changed:
                while self.arrived == number and not self.ended.is_set():
                    self.changed.wait()
                if self.arrived == number:
                    return
                number = self.arrived
                timed = self.recent[-1]
            yield number, timed

    def nearest(self, moment: float) -> TimedImage | None:
        with self.changed:
            return min(self.recent, key=lambda timed: abs(timed.time - moment), default=None)

    def close(self) -> None:
        self.ended.set()
        self.thread.join(1)

    def _open(self) -> Any:
        if self.location == STANDARD_INPUT:
            return open_video(sys.stdin.buffer.raw, "standard input")  # type: ignore[union-attr]
        if not is_live(self.location):
            return open_video(Path(self.location), self.name)
        if "://" in self.location:
            options = {"rtsp_flags": "prefer_tcp", "analyzeduration": "500000"}
            return open_video(self.location, self.name, timeout=_TIMEOUT, options=options)
        driver, device = _CAMERAS.get(sys.platform, _CAMERAS["linux"])
        number = self.location.partition(":")[2]
        options = {"framerate": "30"} if driver == "avfoundation" else {}  # few cameras have its default, 29.97
        return open_video(device.format(number) if number else self.location, self.name, format=driver, options=options)

    def _read(self, container: Any) -> None:
        try:
            while container:
                with container:
                    is_endless = is_live(self.location) and not container.duration
                    for frame in filter(None, decoded(container)):
                        if self.ended.is_set():
                            return
                        with self.changed:
                            self.recent.append(
                                TimedImage(time.monotonic(), functools.partial(pixels_of, frame, self.is_thermal))
                            )
                            self.arrived += 1
                            self.changed.notify_all()
                container = self._reconnect() if is_endless else None
        finally:
            self.ended.set()
            with self.changed:
                self.changed.notify_all()

    def _reconnect(self) -> Any:
        if self.arrived != self.arrived_at_stop:  # a server that answers but sends nothing earns no more time
            log.warning("%s: the stream has stopped; trying to reconnect for %g s", self.name, self.patience)
            self.arrived_at_stop = self.arrived
            self.deadline = time.monotonic() + self.patience
        while time.monotonic() < self.deadline and not self.ended.wait(_RETRY_AFTER):
            try:
                return self._open()
            except PuraError:
                continue
        return None
