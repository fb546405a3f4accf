"""Training samples. Each depends only on the seed and its number, so workers, ranks and resuming change nothing."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from pura.config import Config
from pura.data.images import image_loader, image_size, resized
from pura.data.tree import Entry
from pura.errors import PuraError
from pura.tracker.crops import Region
from pura_train.data.augment import Augmenter, Shot
from pura_train.data.crop import Crop
from pura_train.data.sources import Clip, Pool, View

_TRIES = 50


class Sample(NamedTuple):
    """Crops are side × side × 6 in uint8. Sizes and boxes (cx, cy, w, h) are fractions of their crop."""

    first: Tensor
    first_size: Tensor
    online: Tensor
    online_size: Tensor
    search: Tensor
    box: Tensor
    seen: Tensor  # for each modality, whether it shows the target
    clear: Tensor  # whether the target is clear enough to make a template of


class Sampler(Dataset[Sample]):
    def __init__(self, pools: list[Pool], config: Config, absent: float, seed: tuple[int, ...]) -> None:
        self.pools, self.config, self.absent, self.seed = pools, config, absent, seed
        ratios = np.array([pool.ratio for pool in pools])
        self.fractions = ratios / ratios.sum()
        self.load = image_loader(config.data.image_loader)

    def __getitem__(self, index: int) -> Sample:
        rng = np.random.default_rng([*self.seed, index])
        want_absent = rng.random() < self.absent
        for _ in range(_TRIES):
            try:
                clip = self._clip(rng, want_absent)
                shot = self._shoot(clip, rng)
                Augmenter(self.config.data.augment, rng, self._other_crop).apply(shot, clip.is_still, want_absent)
            except PuraError as error:
                reason = error
            else:
                return _to_sample(shot)
        raise PuraError(f"no usable training sample in {_TRIES} tries; the last failed with: {reason}")

    def _clip(self, rng: np.random.Generator, want_absent: bool = False) -> Clip:
        items = self.pools[rng.choice(len(self.pools), p=self.fractions)].items
        return items[rng.integers(len(items))].clip(rng, self.config.data.max_gap, want_absent)

    def _shoot(self, clip: Clip, rng: np.random.Generator) -> Shot:
        data, model = self.config.data, self.config.model
        template = functools.partial(self._crop, size=model.template_size, factor=model.template_factor, rng=rng)
        jitter = data.online_jitter, data.online_jitter
        if clip.is_still:
            online = [template(clip.online[0], jitter=jitter)]
        else:
            online = [template(view, jitter=jitter, only=modality) for modality, view in enumerate(clip.online)]
        jitter = data.scale_jitter, data.center_jitter
        search = self._crop(clip.search, model.search_size, model.search_factor, rng, jitter)
        seen = [path is not None and not clip.target_absent for path in clip.search.paths]
        return Shot(template(clip.first), online, search, np.array(seen))

    def _other_crop(self, rng: np.random.Generator, size: int, on_target: bool) -> Crop:
        """Another target, or scenery from somewhere in its image."""
        view = self._clip(rng).search
        if not on_target:
            side = rng.uniform(0.03, 0.12)
            view = View(view.paths, np.array([*rng.uniform(0.2, 0.8 - side, 2), side, side]), True)
        crop = self._crop(view, size, self.config.model.search_factor * size / self.config.model.search_size, rng)
        shown = [image for image, path in zip(crop.images, view.paths, strict=True) if path]
        crop.images = [shown[0], cv2.cvtColor(shown[-1][..., 1].copy(), cv2.COLOR_GRAY2RGB)]
        return crop

    def _crop(
        self,
        view: View,
        size: int,
        factor: float,
        rng: np.random.Generator,
        jitter: tuple[float, float] = (0, 0),
        only: int | None = None,
    ) -> Crop:
        wanted = [path if only in (None, modality) else None for modality, path in enumerate(view.paths)]
        images = [self._read(path) if path else None for path in wanted]
        if images[1] is not None and view.paths[0] is not None:
            images[1] = resized(images[1], *self._frame_size(view.paths[0], images[0]))
        box = view.box
        loaded = next((image for image in images if image is not None), None)
        if loaded is not None:
            frame = np.array(loaded.shape[1::-1])
            box = box * np.tile(frame, 2) if view.box_is_relative else box
            if (box[:2] >= frame).any() or (box[:2] + box[2:] <= 0).any() or (box[2:] > 2 * frame).any():
                raise PuraError(f"{view.paths[0] or view.paths[1]}: its box lies outside the image; check the labels")
        extent = box[2:] * np.exp(rng.normal(0, jitter[0], 2))
        center = box[:2] + box[2:] / 2 + rng.uniform(-jitter[1], jitter[1], 2) * np.sqrt(extent.prod())
        region = Region.around([*(center - extent / 2), *extent], factor)
        cut = [np.zeros((size, size, 3), np.uint8) if image is None else region.cut(image, size) for image in images]
        return Crop(cut, region.relative(box) * size)

    def _read(self, path: Entry) -> np.ndarray:
        return _cache(self.config.data.cached_images)(self.load, path)

    def _frame_size(self, visible: Entry, image: np.ndarray | None) -> tuple[int, int]:
        """Labels are in the visible image's pixels, also when only the thermal one is decoded."""
        return image_size(visible) if image is None else (image.shape[1], image.shape[0])


@functools.cache
def _cache(images: int) -> Callable[..., np.ndarray]:
    """Outside the sampler, which must pickle for workers that are spawned."""
    return functools.lru_cache(images)(lambda load, path: load(path))


def _to_sample(shot: Shot) -> Sample:
    def joined(visible: Crop, thermal: Crop) -> Tensor:
        return torch.from_numpy(cv2.merge([visible.images[0], thermal.images[1]]))

    def sizes(*crops: Crop) -> Tensor:
        # The tracker knows only the box that it cut around, so of a jittered box it would know just the shape.
        shapes = [crop.box[2:] / np.sqrt(crop.box[2:].prod()) for crop in crops]
        return torch.tensor(np.array(shapes) * np.sqrt(shot.first.box[2:].prod()) / shot.first.side).float()

    first, online, search = (shot.first, shot.first), (shot.online[0], shot.online[-1]), shot.search
    box = torch.tensor(np.concatenate([search.center, search.box[2:]]) / search.side).float()
    return Sample(
        joined(*first),
        sizes(*first),
        joined(*online),
        sizes(*online),
        joined(search, search),
        box,
        torch.from_numpy(shot.seen),
        torch.tensor(shot.clear),
    )
