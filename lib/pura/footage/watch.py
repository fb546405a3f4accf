"""From what two cameras deliver to the frame that a tracker should see, whatever they do mid-run."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pura.datasets.corruption import MODALITIES
from pura.errors import PuraError
from pura.footage.alignment import Alignment
from pura.footage.masks import Mask
from pura.footage.monitor import Monitor
from pura.footage.thermal import ThermalView
from pura.media.images import as_array, join_modalities, resized, to_rgb
from pura.tracker.jumps import Jump

_SAME_ZOOM = 0.2  # as a logarithm


class Event(NamedTuple):
    """Something that a camera has done in a frame."""

    stream: str  # visible or thermal
    event: str  # frozen, blank, resumed, polarity, palette, zoom or cut


class CameraState(NamedTuple):
    """What lasts of the cameras' events. Pairs are of visible and thermal."""

    relative_zoom: tuple[float, ...] = (1, 0, 0, 0, 1, 0, 0, 0, 1)  # a 3 × 3 matrix from thermal to visible
    has_flipped: tuple[bool, ...] = (False, False)  # its polarity, since the start
    is_live: tuple[bool, ...] = (True, True)


class WatchedFrame(NamedTuple):
    """An H × W × 6 frame for the tracker, and what the cameras did in it."""

    frame: np.ndarray
    events: list[Event]
    has_jumped: bool = False
    mapping: np.ndarray | None = None  # of the frame's pixels across the jump, if it is known
    state: CameraState = CameraState()
    inverted: tuple[bool, ...] = (False, False)  # whether each stream is the negative of what its camera gave

    def tell(self, tracker: Any, box: ArrayLike) -> None:
        """Before it tracks this frame: where the target that was at `box` is now, or that it may be anywhere."""
        if self.mapping is not None:
            x, y, w, h = np.asarray(box, float)
            tracker.expect([*(self.mapping @ [x, y, 1])[:2], *(self.mapping.diagonal()[:2] * [w, h])])
        elif self.has_jumped:
            tracker.expect(None)


class CameraWatch:
    """Turns what two cameras deliver into a tracker's frames, and notices what the cameras do.

    Call it with each pair of images, either of which may be None, and with the targets' latest boxes.

    Args:
        polarity: As for `ThermalView`.
        homography: A 3 × 3 matrix from thermal to visible pixels. Without one, thermal is stretched.
        visible_mask: An image or its file, which is white where graphics are burnt into the visible stream.
        thermal_mask: The same for the thermal stream.
    """

    def __init__(
        self,
        polarity: str = "auto",
        homography: ArrayLike | None = None,
        visible_mask: Any = None,
        thermal_mask: Any = None,
    ) -> None:
        self.view = ThermalView(polarity)
        self.monitors = [Monitor(False), Monitor(True)]
        self.homography = None if homography is None else np.asarray(homography, float)
        self.masks = [None if mask is None else Mask(mask) for mask in (visible_mask, thermal_mask)]
        self.size: tuple[int, int] | None = None
        self.relative_zoom = np.eye(3)  # from thermal to visible, once one has zoomed without the other
        self.palette: str | None = None

    def begin_in(self, state: CameraState) -> None:
        """Takes over from a watch that has seen the earlier frames."""
        self.relative_zoom = np.reshape(state.relative_zoom, (3, 3)).astype(float)
        for monitor, has_flipped in zip(self.monitors, state.has_flipped, strict=True):
            monitor.is_inverted = has_flipped

    def __call__(self, visible: Any, thermal: Any, boxes: ArrayLike = (), palette: str | None = None) -> WatchedFrame:
        """Boxes are in the first frame's pixels. `palette` names the one that is undone already."""
        images = [None if image is None else as_array(image) for image in (visible, thermal)]
        for stream, (mask, image) in enumerate(zip(self.masks, images, strict=True)):
            if mask and image is not None:
                images[stream] = mask(image)
        if self.size is None:
            leading = images[1] if images[0] is None else images[0]
            if leading is None:
                raise PuraError("the first frame needs a visible or a thermal image")
            self.size = leading.shape[1], len(leading)
        events = []
        jumps = {}
        if images[1] is not None:
            images[1] = self.view.undo_palette(images[1])
            events += self._palette_event(palette or self.view.undo_palette.name)
        for stream, (monitor, image) in enumerate(zip(self.monitors, images, strict=True)):
            if image is not None:
                events += [Event(MODALITIES[stream], event) for event in monitor.see(image)]
                images[stream] = 255 - image if monitor.is_inverted else image
                jumps[stream] = monitor.jump
        # A stream that has stopped is left out, as long as the other goes on.
        live = [stream for stream in jumps if self.monitors[stream].is_live] or list(jumps)
        jump = self._follow([jumps.get(stream) for stream in (0, 1)], live)
        visible, thermal = (image if stream in live else None for stream, image in enumerate(images))
        frame = self._joined(visible, thermal, boxes) if live else np.zeros((*self.size[::-1], 6), np.uint8)
        has_flipped = tuple(monitor.is_inverted for monitor in self.monitors)
        is_live = tuple(monitor.is_live for monitor in self.monitors)
        state = CameraState(tuple(self.relative_zoom.ravel().tolist()), has_flipped, is_live)
        is_thermal_negative = has_flipped[1] != bool(self.view.inverts)  # two inversions cancel
        inverted = (0 in live and has_flipped[0], 1 in live and is_thermal_negative)
        return WatchedFrame(frame, events, jump is not None, self._in_pixels(jump), state, inverted)

    def _palette_event(self, palette: str) -> list[Event]:
        earlier = self.palette
        self.palette = palette
        return [] if earlier in (None, palette) else [Event("thermal", "palette")]

    def _follow(self, jumps: Sequence[Jump | None], live: list[int]) -> Jump | None:
        """The jump of the stream whose pixels the boxes are in. The other stream is kept aligned with it."""
        if len(live) < 2:
            return jumps[live[0]] if live else None
        known = [jump.mapping if jump else None for jump in jumps]
        has_unmeasured_jump = any(jump and jump.mapping is None for jump in jumps)
        measured = [mapping for mapping in known if mapping is not None]
        if has_unmeasured_jump and measured:
            return Jump("zoom", measured[0])  # both have jumped, and one shows how
        visible, thermal = (np.eye(3) if mapping is None else mapping for mapping in known)
        self.relative_zoom = visible @ self.relative_zoom @ np.linalg.inv(thermal)
        if abs(np.log(self.relative_zoom[0, 0])) < _SAME_ZOOM:
            self.relative_zoom = np.eye(3)
        return jumps[0] if known[0] is not None or all(jumps) else None

    def _in_pixels(self, jump: Jump | None) -> np.ndarray | None:
        assert self.size is not None
        scale = np.diag([*self.size, 1])
        if jump is None or jump.mapping is None:
            return None
        return scale @ jump.mapping @ np.linalg.inv(scale)

    def _joined(self, visible: np.ndarray | None, thermal: np.ndarray | None, boxes: ArrayLike) -> np.ndarray:
        assert self.size is not None
        if thermal is not None:
            mapping = self.homography
            if self.relative_zoom[0, 0] != 1:
                stretch = np.diag([*np.divide(self.size, thermal.shape[1::-1]), 1])
                mapping = self._in_pixels(Jump(None, self.relative_zoom)) @ (stretch if mapping is None else mapping)
            thermal = self.view.shown(Alignment(mapping).warp(thermal, *self.size), boxes)
        return join_modalities(None if visible is None else resized(to_rgb(visible), *self.size), thermal)
