"""The background work of a review, one job at a time."""

import logging
import threading
from collections.abc import Callable

from pura.errors import PuraError, one_line

log = logging.getLogger(__name__)


class Stopped(Exception):
    """The user has stopped the job."""


class Jobs:
    """Runs the jobs that are asked for on a thread. `work` has them by name, the most urgent first.

    A job returns its last message. `after_each` is called whenever one has ended.
    """

    def __init__(self, work: dict[str, Callable[[], str]], after_each: Callable[[], None]) -> None:
        self.work, self.after_each = work, after_each
        self.running = ""
        self.waiting: set[str] = set()
        self.progress = 0.0
        self.message = ""
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._thread = threading.Thread()

    def request(self, *names: str) -> None:
        with self._lock:
            self.waiting.update(names)
            if not self.running:
                self._begin_next()
                self._thread = threading.Thread(target=self._run, daemon=True)
                self._thread.start()

    def stop(self) -> None:
        """Ends the running job, and forgets those that wait."""
        with self._lock:
            self.waiting.clear()
            self._stopping.set()
        if self._thread.is_alive():
            self._thread.join()

    def check(self) -> None:
        """For a job to call between frames. Raises `Stopped` if it should end."""
        if self._stopping.is_set():
            raise Stopped

    def _begin_next(self) -> None:
        self.running = next((name for name in self.work if name in self.waiting), "")
        self.waiting.discard(self.running)
        self.progress = 0
        self._stopping.clear()

    def _run(self) -> None:
        while True:
            self.message = self._outcome(self.work[self.running])
            with self._lock:
                self._begin_next()
                if not self.running:
                    return

    def _outcome(self, job: Callable[[], str]) -> str:
        try:
            try:
                return job()
            finally:
                self.after_each()
        except Stopped:
            return "Stopped."
        except Exception as error:  # the page must hear of it, and the review go on
            log.debug("%s failed", self.running, exc_info=True)
            with self._lock:
                self.waiting.clear()
            return f"Failed: {error if isinstance(error, PuraError) else one_line(error)}"
