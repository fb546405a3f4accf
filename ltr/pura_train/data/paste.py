"""Samples made by posing a masked object anew in each crop, among others of its kind."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import cv2
import numpy as np

from pura.config import Config
from pura.errors import PuraError
from pura.media.images import read_image, resized
from pura_train.data import camera
from pura_train.data.augment import CLEAR_BELOW, HIDDEN_ABOVE, SampleCrops, lower_resolution
from pura_train.data.crop import Crop
from pura_train.data.kinds.pasted import PastedItem

_PART, _TWIN, _SAME_CATEGORY, _IN_FRONT, _TINY, _MIRROR = 0.2, 0.2, 0.7, 1 / 3, 0.4, 0.2
_MOST_NEIGHBOURS = 4
_SPRITE_EXTENT = 72
_CACHED_CUTOUTS = 12_000  # of 74 kB each
Scenery = Callable[[np.random.Generator, int], Crop]


@dataclass(frozen=True)
class Sprite:
    """An object that is cut out of its image."""

    images: list[np.ndarray]  # one a stream
    masks: np.ndarray  # H × W × 2: the whole object, and the part of it that is the target

    @property
    def box(self) -> np.ndarray:
        box = np.array(cv2.boundingRect((self.masks[..., 1] > 127).astype(np.uint8)), float)
        if box[2:].min() < 3:
            raise PuraError("a pasted object is too thin")
        return box

    def posed(self, rng: np.random.Generator, strength: float) -> "Sprite":
        """Turned, stretched, sheared, bent and relit."""
        angle = rng.normal(0, 0.25 * strength)
        size = np.array(self.masks.shape[1::-1])
        stretch = np.diag(np.exp(rng.normal(0, strength * np.array([0.2, 0.1]))))
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        linear = turn @ (stretch + [[0, rng.normal(0, 0.12 * strength)], [0, 0]])
        if rng.random() < _MIRROR * strength**2:
            linear[:, 0] *= -1
        canvas = (np.abs(linear) @ size * 1.25).astype(int) + 4
        # Where the knots of a coarse grid come from. Resizing interpolates between them.
        cells = np.stack(np.meshgrid(*(((np.arange(7) - 0.5) / 5 - 0.5) * side for side in canvas)), -1)
        knots = cells @ np.linalg.inv(linear).T + size / 2 + rng.normal(0, 0.055 * strength, cells.shape) * size
        margin = canvas // 5
        field = cv2.resize(knots.astype(np.float32), (canvas + 2 * margin).tolist())
        field = np.ascontiguousarray(field[margin[1] :, margin[0] :][: canvas[1], : canvas[0]])
        images = [camera.relight(image, rng, 0.2 * strength) for image in self.images]
        *images, masks = (cv2.remap(layer, field, None, cv2.INTER_LINEAR) for layer in (*images, self.masks))
        return Sprite(images, masks)

    def paste(self, crop: Crop, center: np.ndarray, extent: float) -> tuple[np.ndarray, np.ndarray]:
        """Returns the target's box in the crop, and the masks there."""
        box = self.box
        scale = extent / np.sqrt(box[2:].prod())
        matrix = np.column_stack([scale * np.eye(2), center - 0.5 - scale * (box[:2] + box[2:] / 2 - 0.5)])
        *images, masks = (cv2.warpAffine(layer, matrix, (crop.side, crop.side)) for layer in (*self.images, self.masks))
        alpha = cv2.extractChannel(masks, 0) * np.float32(1 / 255)
        crop.images = [
            cv2.blendLinear(new, old, alpha, 1 - alpha) for new, old in zip(images, crop.images, strict=True)
        ]
        return np.concatenate([center - scale * box[2:] / 2, scale * box[2:]]), masks


class Paster:
    """Composes samples from the objects of all `items`."""

    def __init__(self, items: Iterable[PastedItem], config: Config) -> None:
        self.items = list(items)
        self.data = config.data
        self.model = config.model
        self.categories: dict[str, list[PastedItem]] = defaultdict(list)
        for item in self.items:
            self.categories[item.category].append(item)

    def compose(
        self, item: PastedItem, modalities: list[int], scenery: Scenery, rng: np.random.Generator, want_absent: bool
    ) -> SampleCrops:
        data = self.data
        model = self.model
        is_part = rng.random() < _PART
        target = _sprite(item, modalities, rng, is_part)
        neighbours = [
            self._neighbour(item, target, modalities, rng, is_part) for _ in range(rng.integers(_MOST_NEIGHBOURS + 1))
        ]
        extent = model.template_size / model.template_factor
        search = scenery(rng, model.search_size)
        templates = []
        for strength, jitter, elsewhere in (
            (rng.uniform(0.3, 1.5), 0, 0.6),
            (rng.uniform(0.2, 0.9), data.online_jitter, 0.3),
        ):
            crop = (
                scenery(rng, model.template_size)
                if rng.random() < elsewhere
                else _part_of(search, model.template_size, rng)
            )
            center = crop.side / 2 + rng.uniform(-jitter, jitter, 2) * extent
            near = [neighbour for neighbour in neighbours if rng.random() < 0.3]
            _compose(
                crop, target.posed(rng, strength), near, center, extent * np.exp(rng.normal(0, 0.7 * jitter)), rng, 0.1
            )
            templates.append(crop)
        extent = model.search_size / model.search_factor
        center = search.side / 2 + rng.uniform(-data.center_jitter, data.center_jitter, 2) * extent
        extent *= np.exp(rng.normal(0, 0.7 * data.scale_jitter))
        shown = None if want_absent else target.posed(rng, rng.uniform(0, 0.6))
        hidden = _compose(search, shown, neighbours, center, extent, rng, _IN_FRONT)
        sample = SampleCrops(
            templates[0], templates[1:], search, modalities, np.isin([0, 1], modalities) & (hidden < HIDDEN_ABOVE)
        )
        sample.clear = hidden < CLEAR_BELOW
        if rng.random() < _TINY:
            lower_resolution(sample, rng)
        return sample

    def _neighbour(
        self, item: PastedItem, target: Sprite, modalities: list[int], rng: np.random.Generator, is_part: bool
    ) -> Sprite:
        if rng.random() < _TWIN:
            recolored = (
                camera.recolor(image, rng.uniform(0.5, 1.5), rng.uniform(0.15, 0.85)) for image in target.images
            )
            gain = np.exp(rng.choice([-1, 1]) * rng.uniform(0.3, 0.7))
            images = [camera.brighten(image, gain) for image in recolored]
            return replace(target, images=images).posed(rng, 1.2)
        peers = self.categories[item.category]
        peers = peers if len(peers) > 1 and rng.random() < _SAME_CATEGORY else self.items
        other = peers[rng.integers(len(peers))]
        if other is item:
            raise PuraError(f"{item.mask}: there are no other objects to paste beside it")
        return _sprite(other, modalities, rng, is_part)


@functools.lru_cache(_CACHED_CUTOUTS)
def _cutouts(item: PastedItem) -> list[tuple[np.ndarray, np.ndarray]]:
    """The object's image and mask at two sizes: for a whole target, and for one that is a part of it."""
    mask, (x, y, w, h) = item.silhouette()
    path = item.paths[0] or item.paths[1]
    image = resized(read_image(path), *mask.shape[::-1])  # type: ignore[arg-type]
    inside = np.s_[y : y + h, x : x + w]
    cutouts = []
    for extent in (_SPRITE_EXTENT, 1.6 * _SPRITE_EXTENT):
        scale = extent / np.sqrt(w * h)
        size = max(round(w * scale), 4), max(round(h * scale), 4)
        small_image = cv2.resize(image[inside], size, interpolation=cv2.INTER_AREA)
        small_mask = cv2.resize(mask[inside], size, interpolation=cv2.INTER_AREA)
        cutouts.append((small_image, small_mask))
    return cutouts


def _sprite(item: PastedItem, modalities: list[int], rng: np.random.Generator, is_part: bool) -> Sprite:
    image, mask = _cutouts(item)[is_part]
    size = mask.shape[::-1]
    part = mask
    if is_part:
        rows, columns = np.nonzero(mask[: max(round(size[1] * rng.choice([0.3, 1])), 1)] >= mask.max() // 2)
        if not len(rows):
            raise PuraError("a pasted object is too thin")
        at = rng.integers(len(rows))
        reach = (np.sqrt(np.prod(size)) * rng.uniform(0.17, 0.3, 2)).astype(int)
        middle = np.array([rows[at], columns[at]])
        top, left = np.maximum(middle - reach, 0)
        bottom, right = middle + reach
        window = np.s_[top:bottom, left:right]
        part = np.zeros_like(mask)
        part[window] = mask[window]
    grey = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    warm = ((grey - grey.mean()) * rng.uniform(-0.3, 0.6) + rng.uniform(40, 240)).clip(0, 255).astype(np.uint8)
    images = [image if item.paths[modality] or not modality else warm for modality in modalities]
    return Sprite(images, cv2.GaussianBlur(cv2.merge([mask, part]), (0, 0), rng.uniform(0.3, 1)))


def _compose(
    crop: Crop,
    target: Sprite | None,
    neighbours: list[Sprite],
    center: np.ndarray,
    extent: float,
    rng: np.random.Generator,
    in_front: float,
) -> float:
    """Sets the crop's box, and returns the fraction of the target that is hidden."""

    def beside(neighbour: Sprite, nearest: float) -> np.ndarray:
        angle = rng.uniform(0, 2 * np.pi)
        place = center + extent * rng.uniform(nearest, 2) * np.array([np.cos(angle), 0.7 * np.sin(angle)])
        return neighbour.paste(crop, place, extent * np.exp(rng.normal(0, 0.2)))[1][..., 0]

    covers = rng.random(len(neighbours)) < in_front
    for index in np.flatnonzero(~covers):
        beside(neighbours[index], 0.6)
    masks = None
    if target:
        crop.box, masks = target.paste(crop, center, extent)
    else:
        crop.box = np.array([*center - extent / 2, extent, extent])
    fronts = [beside(neighbours[index], 0.3) for index in np.flatnonzero(covers)]
    if masks is None:
        return 1.0
    if not fronts:
        return 0.0
    is_covered = np.maximum.reduce(fronts) > 127
    is_target = masks[..., 1] >= masks[..., 1].max() / 2
    return float(is_covered[is_target].mean())


def _part_of(crop: Crop, side: int, rng: np.random.Generator) -> Crop:
    left, top = rng.integers(max(crop.side - side, 0) + 1, size=2)
    return Crop(
        [resized(image[top : top + side, left : left + side], side, side).copy() for image in crop.images], crop.box
    )
