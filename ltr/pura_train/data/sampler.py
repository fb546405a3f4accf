"""Training samples. Each depends only on the seed and its number, so workers, ranks and resuming change nothing."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from pura.config import Config
from pura.datasets.sequence import Frame, read_frame
from pura.errors import PuraError
from pura.media.images import image_loader, image_size, resized
from pura.media.video import VideoFrame
from pura.models.encoders.registry import ENCODERS
from pura.tracker.crops import Region
from pura_train.data.augment import Augmenter, SampleCrops
from pura_train.data.crop import Crop
from pura_train.data.items import Clip, Item, Pool, View
from pura_train.data.kinds.pasted import PastedItem
from pura_train.data.paste import Paster

_TRIES = 50
_PASTED_STREAMS, _PASTED_ODDS = ([0], [1], [0, 1]), (0.76, 0.12, 0.12)
_LEAST_CONTRAST = 5  # grey levels of standard deviation in a still's target


class Sample(NamedTuple):
    """Crops are side × side × 6 in uint8. Sizes and boxes (cx, cy, w, h) are fractions of their crop."""

    first: Tensor
    first_size: Tensor
    online: Tensor
    online_size: Tensor
    search: Tensor
    box: Tensor
    seen: Tensor  # for each modality, whether it shows the target
    present: Tensor  # for each modality, whether the sample has it at all
    clear: Tensor  # whether the target is clear enough to make a template of


class Sampler(Dataset[Sample]):
    """Draws augmented samples from the pools. In the fraction `absent` of them, the target does not show."""

    def __init__(
        self, pools: list[Pool], config: Config, absent: float, seed: tuple[int, ...], wrong_boxes: bool = False
    ) -> None:
        """With `wrong_boxes`, the fraction `absent` of samples is cut around a wrong box, which is then their box."""
        self.wrong_boxes = wrong_boxes
        self.pools, self.config, self.absent, self.seed = pools, config, absent, seed
        ratios = np.array([pool.ratio for pool in pools])
        self.fractions = ratios / ratios.sum()
        self.lone_stream_first = ENCODERS.named(config.model.encoder).takes_any_streams
        self.load = image_loader(config.data.image_loader)
        self.paster = Paster((item for pool in pools for item in pool.items if isinstance(item, PastedItem)), config)

    def __getitem__(self, index: int) -> Sample:
        rng = np.random.default_rng([*self.seed, index])
        want_absent = rng.random() < self.absent
        for _ in range(_TRIES):
            try:
                item = self._item(rng)
                make = self._pasted_crops if isinstance(item, PastedItem) else self._filmed_crops
                sample = make(item, rng, want_absent)
            except PuraError as error:
                reason = error
            else:
                return _to_sample(sample, rng.normal(0, self.config.data.online_jitter), self.lone_stream_first)
        raise PuraError(f"no usable training sample in {_TRIES} tries; the last failed with: {reason}")

    def _item(self, rng: np.random.Generator) -> Any:
        items = self.pools[rng.choice(len(self.pools), p=self.fractions)].items
        return items[rng.integers(len(items))]

    def _filmed_crops(self, item: Item, rng: np.random.Generator, want_absent: bool) -> SampleCrops:
        clip = item.clip(rng, self.config.data, want_absent)
        sample = self._cut(clip, rng, want_absent)
        first = sample.first
        contrasts = (image[first.inside_box].std((0, 1)).max() for image in first.images)
        if clip.is_still and max(contrasts) < _LEAST_CONTRAST:
            raise PuraError(f"{clip.first.paths[0] or clip.first.paths[1]}: the target is blank")
        augmenter = Augmenter(self.config.data.augment, rng, functools.partial(self._other_crop, sample.modalities))
        augmenter.apply(sample, clip.is_still, want_absent and not self.wrong_boxes)
        return sample

    def _pasted_crops(self, item: PastedItem, rng: np.random.Generator, want_absent: bool) -> SampleCrops:
        modalities = _PASTED_STREAMS[rng.choice(3, p=_PASTED_ODDS)] if self.lone_stream_first else [0, 1]
        other_crop = functools.partial(self._other_crop, modalities)
        sample = self.paster.compose(item, modalities, functools.partial(other_crop, on_target=False), rng, want_absent)
        odds = self.config.data.augment
        rest = odds.model_copy(
            update={"pose": 0, "distractor": 0, "low_resolution": 0, "occlusion": odds.occlusion / 2}
        )
        Augmenter(rest, rng, other_crop).apply(sample, False, False)
        return sample

    def _cut(self, clip: Clip, rng: np.random.Generator, want_absent: bool) -> SampleCrops:
        data, model = self.config.data, self.config.model
        modalities = [modality for modality, path in enumerate(clip.search.paths) if path]
        if rng.random() < data.augment.one_stream:
            modalities = [int(rng.choice(modalities))]
        template = functools.partial(self._crop, size=model.template_size, factor=model.template_factor, rng=rng)
        jitter = data.online_jitter, data.online_jitter
        if clip.is_still or len(modalities) == 1:
            online = [template(clip.online[0], modalities, jitter=jitter)]
        else:
            online = [template(view, modalities, jitter=jitter, only=index) for index, view in enumerate(clip.online)]
        view, absent = clip.search, clip.target_absent
        if want_absent and self.wrong_boxes:
            view = self._wrong_box(view, absent, rng)
            absent = True
        elif want_absent and rng.random() < data.augment.elsewhere:
            view = _elsewhere(view, model.search_factor / 2 + data.center_jitter, rng)
            absent = True
        jitter = data.scale_jitter, data.center_jitter
        search = self._crop(view, modalities, model.search_size, model.search_factor, rng, jitter)
        seen = np.isin([0, 1], modalities) & (not absent)
        return SampleCrops(template(clip.first, modalities), online, search, modalities, seen)

    def _wrong_box(self, view: View, is_hidden: bool, rng: np.random.Generator) -> View:
        """The frame's centre where the target is hidden. Otherwise beside the target, inside the frame."""
        path = view.paths[0] or view.paths[1]
        assert path is not None
        frame = np.ones(2) if view.box_is_relative else np.array(self._frame_size(path, None))
        if is_hidden:
            return replace(view, box=np.concatenate([frame * 7 / 16, frame / 8]))
        size = view.box[2:]
        corners = view.box[:2] + size * np.array([[1, 0], [-1, 0], [0, 1], [0, -1]])
        inside = corners[((corners >= 0) & (corners + size <= frame)).all(1)]
        if not len(inside):
            raise PuraError(f"{path}: the target leaves no room for a box beside it")
        return replace(view, box=np.concatenate([rng.choice(inside), size]))

    def _other_crop(self, modalities: list[int], rng: np.random.Generator, size: int, on_target: bool) -> Crop:
        """Another target, or scenery from somewhere in its image."""
        view = self._item(rng).clip(rng, self.config.data, False).search
        if not on_target:
            side = rng.uniform(0.03, 0.12)
            view = View(view.paths, np.array([*rng.uniform(0.2, 0.8 - side, 2), side, side]), True)
        factor = self.config.model.search_factor * size / self.config.model.search_size
        crop = self._crop(view, [modality for modality, path in enumerate(view.paths) if path], size, factor, rng)
        images = [crop.images[0], cv2.cvtColor(crop.images[-1][..., 1].copy(), cv2.COLOR_GRAY2RGB)]
        crop.images = [images[modality] for modality in modalities]
        return crop

    def _crop(
        self,
        view: View,
        modalities: list[int],
        size: int,
        factor: float,
        rng: np.random.Generator,
        jitter: tuple[float, float] = (0, 0),
        only: int | None = None,
    ) -> Crop:
        """With `only`, the other modality is left black, to spare decoding it."""
        decoded = [index for index in modalities if only in (None, index)]
        images = [self._read(path) if path and index in decoded else None for index, path in enumerate(view.paths)]
        needs_visible_size = images[0] is not None or not view.box_is_relative
        if images[1] is not None and view.paths[0] is not None and needs_visible_size:
            images[1] = resized(images[1], *self._frame_size(view.paths[0], images[0]))
        frame = np.array(next(image for image in images if image is not None).shape[1::-1])
        box = view.box * np.tile(frame, 2) if view.box_is_relative else view.box
        is_outside = (box[:2] >= frame).any() or (box[:2] + box[2:] <= 0).any()
        if is_outside or (box[2:] > 2 * frame).any():
            raise PuraError(f"{view.paths[0] or view.paths[1]}: its box lies outside the image; check the labels")
        extent = box[2:] * np.exp(rng.normal(0, jitter[0], 2))
        center = box[:2] + box[2:] / 2 + rng.uniform(-jitter[1], jitter[1], 2) * np.sqrt(extent.prod())
        region = Region.around([*(center - extent / 2), *extent], factor)
        cut = functools.partial(region.cut_for, self.config.model)
        shown = [images[modality] for modality in modalities]
        crops = [np.zeros((size, size, 3), np.uint8) if image is None else cut(image, size) for image in shown]
        return Crop(crops, region.relative(box) * size)

    def _read(self, path: Frame) -> np.ndarray:
        return _cache(self.config.data.cached_images)(self.load, path)

    def _frame_size(self, visible: Frame, image: np.ndarray | None) -> tuple[int, int]:
        """Labels are in the visible image's pixels, also when only the thermal one is decoded."""
        if image is None and not isinstance(visible, VideoFrame):
            return image_size(visible)
        height, width = (self._read(visible) if image is None else image).shape[:2]
        return width, height


@functools.cache
def _cache(images: int) -> Callable[..., np.ndarray]:
    """The image cache. It lies outside the sampler, which must pickle for workers that are spawned."""
    return functools.lru_cache(images)(lambda load, path: read_frame(path, load))


def _elsewhere(view: View, distance: float, rng: np.random.Generator) -> View:
    """The box moved so far that a search around it shows other parts of the scene, as when the target is lost."""
    direction = rng.normal(size=2)
    reach = rng.uniform(1.2, 2) * distance * np.sqrt(view.box[2:].prod()) + view.box[2:] / 2
    return replace(view, box=view.box + [*(reach * direction / np.abs(direction).max()), 0, 0])


def _to_sample(sample: SampleCrops, aspect_error: float, lone_stream_first: bool) -> Sample:
    slots = [0] if lone_stream_first and len(sample.modalities) == 1 else sample.modalities

    def joined(*crops: Crop) -> Tensor:
        images = [np.zeros_like(crops[0].images[0])] * 2
        for stream, slot in enumerate(slots):
            images[slot] = crops[stream % len(crops)].images[stream]
        return torch.from_numpy(cv2.merge(images))

    def sizes(crops: list[Crop], error: float = 0) -> Tensor:
        # The tracker knows only the box that it cut around: its area is fixed, and its shape may be off.
        shapes = np.array([crop.box[2:] / np.sqrt(crop.box[2:].prod()) for crop in (crops[0], crops[-1])])
        area = sample.first.box[2:].prod() / sample.first.side**2
        return torch.tensor(shapes * np.exp([error, -error]) * np.sqrt(area)).float()

    search = sample.search
    seen = np.zeros(2, bool)
    seen[slots] = sample.seen[sample.modalities]
    return Sample(
        joined(sample.first),
        sizes([sample.first]),
        joined(*sample.online),
        sizes(sample.online, aspect_error),
        joined(search),
        torch.tensor(np.concatenate([search.center, search.box[2:]]) / search.side).float(),
        torch.from_numpy(seen),
        torch.from_numpy(np.isin([0, 1], slots)),
        torch.tensor(sample.clear),
    )
