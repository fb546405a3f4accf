"""Where in the whole frame to look for a lost target, one place a frame."""

import itertools
from collections.abc import Iterator

import cv2
import numpy as np

from pura.tracker.crops import Region, box_at, center_of, extent_of

_PATCH_FACTOR, _PATCH_SIDE = 1.5, 18
_MOST_PIXELS = 640 * 512
_PROPOSALS = 3  # from one scan of the frame


class Redetection:
    """Places that resemble the target's last sure view take turns with tiles that spread out from that view."""

    def __init__(self, image: np.ndarray, box: np.ndarray, channels: slice, search_factor: float) -> None:
        self.channels = channels
        self.tile_factor = max(search_factor - 1, 1)
        self.remember(image, box)

    def remember(self, image: np.ndarray, box: np.ndarray) -> None:
        self.box = box
        self.patch = Region.around(box, _PATCH_FACTOR).cut_smoothly(image, _PATCH_SIDE)
        self.waiting: list[np.ndarray] = []
        self.tiles: Iterator[np.ndarray] | None = None

    def move_to(self, box: np.ndarray) -> None:
        self.box = box
        self.waiting = []
        self.tiles = None

    def likeliest_place(self, image: np.ndarray, zoom: float) -> np.ndarray:
        """The box that most resembles the target, if that is now `zoom` times as large."""
        return box_at(next(self._proposals(image, zoom)), zoom * self.box[2:])

    def next_place(self, image: np.ndarray) -> np.ndarray:
        """A box to search around."""
        if not self.waiting:
            self.tiles = self.tiles or itertools.cycle(self._tiles(np.array(image.shape[1::-1])))
            self.waiting = [place for pair in zip(self._proposals(image), self.tiles, strict=False) for place in pair]
        return box_at(self.waiting.pop(0), self.box[2:])

    def _tiles(self, frame: np.ndarray) -> np.ndarray:
        counts = np.ceil(frame / (self.tile_factor * max(extent_of(self.box), 4)))
        axes = ((np.arange(count) + 0.5) * side / count for side, count in zip(frame, counts, strict=True))
        centers = np.stack(np.meshgrid(*axes), -1).reshape(-1, 2)
        return centers[np.linalg.norm(centers - center_of(self.box), axis=1).argsort()]

    def _proposals(self, image: np.ndarray, zoom: float = 1) -> Iterator[np.ndarray]:
        """The least squared differences, after taking away the local mean: flat places are not favoured, nor light."""
        frame = np.array(image.shape[1::-1])
        patch_extent = zoom * _PATCH_FACTOR * extent_of(self.box)
        scale = min(_PATCH_SIDE / patch_extent, np.sqrt(_MOST_PIXELS / frame.prod()), 1)
        side = max(round(scale * patch_extent), 3)
        size = np.maximum((frame * scale).round().astype(int), 1)
        small = cv2.resize(cv2.resize(image, (2 * size).tolist()) if scale < 0.7 else image, size.tolist())
        scene, patch = (self._planes(picture) for picture in (small, cv2.resize(self.patch, (side, side))))
        patch -= patch.mean((0, 1))
        before, after = side // 2, (side - 1) // 2
        scene = cv2.copyMakeBorder(scene, before, after, before, after, cv2.BORDER_REPLICATE)
        inner = slice(before, before + size[1]), slice(before, before + size[0])
        variance = (cv2.blur(scene**2, (side, side)) - cv2.blur(scene, (side, side)) ** 2)[inner].sum(2)
        difference = side**2 * variance - 2 * cv2.matchTemplate(scene, patch, cv2.TM_CCORR)
        for _ in range(_PROPOSALS):
            x, y = cv2.minMaxLoc(difference)[2]
            difference[max(y - side, 0) : y + side, max(x - side, 0) : x + side] = np.inf
            yield (np.array([x, y]) + 0.5) * frame / size

    def _planes(self, image: np.ndarray) -> np.ndarray:
        """At most four channels, as OpenCV asks: the first stream's colours and the second's brightness."""
        return image[..., self.channels][..., :4].astype(np.float32)
