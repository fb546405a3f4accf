"""What the cameras have done over a whole recording, so that any frame can be seen as a run from the start sees it."""

import bisect
from dataclasses import dataclass, field

from pura.footage.cameras import Cameras, Watch
from pura.footage.pairing import Pair
from pura.footage.watch import CameraState, WatchedFrame


@dataclass
class CameraHistory:
    """The cameras' events, and their state wherever it changes. `note` is given each frame once, in order."""

    cameras: Cameras
    size: tuple[int, int]
    events: set[tuple[int, str, str]] = field(default_factory=set)  # frame, stream, event
    changes: list[tuple[int, CameraState]] = field(default_factory=list)  # each with its first frame

    def note(self, number: int, watched: WatchedFrame) -> None:
        self.events.update((number, *event) for event in watched.events)
        is_new = not self.changes or number > self.changes[-1][0]
        if is_new and watched.state != self.state_at(number):
            self.changes.append((number, watched.state))

    def state_at(self, number: int) -> CameraState:
        """As far as it is known. After the latest frame that was noted, it is that frame's."""
        count = bisect.bisect_right(self.changes, number, key=lambda change: change[0])
        return self.changes[count - 1][1] if count else CameraState()

    def watch_from(self, number: int) -> Watch:
        """A watch that begins at this frame, and goes on in either direction."""
        watch = self.cameras.watch(self.size, self.state_at(number))

        def without_stopped_streams(pair: Pair, boxes: list[list[float]]) -> WatchedFrame:
            # A new watch cannot tell that a stream has stopped, since it has not seen it move.
            visible_goes_on, thermal_goes_on = self.state_at(pair.number).is_live
            if pair.visible is not None and pair.thermal is not None and visible_goes_on != thermal_goes_on:
                pair = pair._replace(thermal=None) if visible_goes_on else pair._replace(visible=None)
            return watch(pair, boxes)

        return without_stopped_streams
