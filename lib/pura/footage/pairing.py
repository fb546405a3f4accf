"""Users' own recordings, as a stream of six-channel frames."""

import logging
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

import cv2
import numpy as np

from pura.data.images import join_modalities
from pura.data.tables import read_numbers
from pura.data.video import DEFAULT_RATE, open_stream
from pura.errors import PuraError

log = logging.getLogger(__name__)


class Footage:
    """Frames at the visible stream's size. A homography maps thermal pixels to visible ones."""

    def __init__(self, visible: Path | None, thermal: Path | None, homography: Path | None = None) -> None:
        if visible is None and thermal is None:
            raise PuraError("no footage; give --visible, --thermal or both")
        if homography and not (visible and thermal):
            raise PuraError("a homography aligns two streams; give both --visible and --thermal")
        self.homography = read_homography(homography) if homography else None
        self.streams = [
            open_stream(path, fill_gaps=bool(visible and thermal)) if path else None for path in (visible, thermal)
        ]
        present = [stream for stream in self.streams if stream]
        self.length = min((stream.length for stream in present if stream.length), default=None)
        rates = [stream.rate for stream in present if stream.rate]
        self.rate = rates[0] if rates else DEFAULT_RATE
        if len(rates) == 2 and not np.isclose(rates[0], rates[1], rtol=0.01):
            log.warning("the videos run at %g and %g frames a second, yet frames are paired by position", *rates)

    def __iter__(self) -> Iterator[np.ndarray]:
        count = 0
        for images in zip_longest(*(stream.frames if stream else () for stream in self.streams)):
            if any(stream and image is None for stream, image in zip(self.streams, images, strict=True)):
                self._report_lengths(count, shorter=int(images[1] is None))
                return
            count += 1
            yield self._joined(*images)
        if self.length and count < 0.98 * self.length - 1:
            log.warning("only %d of %d frames could be decoded; the video may be cut short", count, self.length)

    def _joined(self, visible: np.ndarray | None, thermal: np.ndarray | None) -> np.ndarray:
        if self.homography is not None and visible is not None and thermal is not None:
            size = visible.shape[1], visible.shape[0]
            thermal = cv2.warpPerspective(thermal, self.homography, size, borderMode=cv2.BORDER_REPLICATE)
        return join_modalities(visible, thermal)

    def _report_lengths(self, count: int, shorter: int) -> None:
        ended, other = self.streams[shorter], self.streams[1 - shorter]
        assert ended and other
        more = other.length if (other.length or 0) > count else "more"
        message = "the streams differ in length: %s has %d frames and %s has %s; the first %d are tracked"
        log.warning(message, ended.path, count, other.path, more, count)


def read_homography(path: Path) -> np.ndarray:
    numbers = read_numbers(path)
    if len(numbers) != 9 or not np.isfinite(numbers).all() or np.linalg.matrix_rank(numbers.reshape(3, 3)) < 3:
        raise PuraError(f"{path}: not a homography; write an invertible 3 x 3 matrix, from thermal to visible pixels")
    return numbers.reshape(3, 3)
