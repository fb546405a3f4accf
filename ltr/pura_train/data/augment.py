"""The order and the odds of the changes that a sample goes through."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from pura.config import Augmentation
from pura_train.data import camera, scene
from pura_train.data.crop import Crop

CLEAR_BELOW, HIDDEN_ABOVE = 0.35, 0.8
_FLAT_BELOW = 1.5  # grey levels of standard deviation


@dataclass
class SampleCrops:
    """The crops of one training sample, while they are being augmented."""

    first: Crop
    online: list[Crop]  # one for all modalities, or one each
    search: Crop
    modalities: list[int]  # of the crops' images
    seen: np.ndarray  # by modality
    clear: bool = True

    @property
    def crops(self) -> list[Crop]:
        return [self.first, *self.online, self.search]


@dataclass
class Augmenter:
    """Changes a sample's crops in place. `other_crop` supplies other targets and scenery."""

    odds: Augmentation
    rng: np.random.Generator
    other_crop: Callable[[np.random.Generator, int, bool], Crop]

    def apply(self, sample: SampleCrops, is_still: bool, want_absent: bool) -> None:
        if is_still:
            self._let_time_pass(sample)
        if self._draw(self.odds.pose):
            self._change_pose(sample)
        if self._draw(self.odds.stale_template):
            sample.online = [sample.first.copy()]
        elif self._draw_unless_off(self.odds.drift):
            for crop in sample.online:
                scene.drift(crop, self.rng)
        if self._draw_unless_off(self.odds.turn):
            self._turn_far(sample)
        self._crowd(sample, want_absent)
        if self._draw_unless_off(self.odds.low_resolution):
            lower_resolution(sample, self.rng)
        if self._draw(self.odds.flip):
            for crop in sample.crops:
                crop.flip()
        if self._draw(self.odds.transpose):
            for crop in sample.crops:
                crop.transpose()
        for stream in range(len(sample.modalities)):
            self._light(sample, stream)
        if len(sample.modalities) == 2 and self._draw(self.odds.modality_loss):
            self._lose(sample, int(self.rng.integers(2)))

    def _change_pose(self, sample: SampleCrops) -> None:
        """The target has turned and changed its shape since the first frame, and a little since the online one."""
        angle, stretch = self.rng.normal(0, 0.5), self.rng.normal(0, 0.2)
        common = self.rng.normal(0, 0.15)
        for crop, part in ((sample.first, 1), *((crop, self.rng.uniform(-0.1, 0.4)) for crop in sample.online)):
            scene.rotate(crop, part * angle, np.exp(common + part * stretch))
        scene.rotate(sample.search, 0, np.exp(common))
        if self._draw(0.2):
            sample.first.flip()

    def _turn_far(self, sample: SampleCrops) -> None:
        """Turns the templates by up to half a turn. The online template has turned less than the first."""
        angle = self.rng.uniform(-np.pi, np.pi)
        scene.rotate(sample.first, angle, 1)
        online_share = min(self.rng.uniform(0, 1.4), 1)
        for crop in sample.online:
            scene.rotate(crop, online_share * angle, 1)

    def _let_time_pass(self, sample: SampleCrops) -> None:
        """Make frames out of one image. The online template stays nearer the search frame than the first does."""
        rng = self.rng
        online = sample.online[0]
        if self._draw(self.odds.deform):
            scene.deform(sample.first, rng, rng.uniform(0.3, 1.6))
            scene.deform(online, rng, rng.uniform(0.2, 1.1))
            scene.deform(sample.search, rng, rng.uniform(0, 0.7))
            if self._draw(0.15):
                sample.first.flip()
        # Mostly the templates get the new background: seams in the search crop would give the target away.
        for crop, weight in ((sample.first, 1), (online, 0.6), (sample.search, 0.25)):
            if self._draw(weight * self.odds.background):
                scene.replace_background(crop, self.other_crop(rng, crop.side, False), rng)

    def _crowd(self, sample: SampleCrops, want_absent: bool) -> None:
        rng = self.rng
        search = sample.search
        if self._draw(self.odds.distractor):
            for _ in range(rng.integers(1, 3)):
                neighbour = self._look_alike(search)
                scene.add_distractor(search, neighbour, rng)
            # A tracker that has strayed takes the neighbour as its online template, and must find its way back.
            if neighbour.side == sample.first.side and self._draw(0.15):
                sample.online = [neighbour]
        hidden = 0.0
        if want_absent and self.odds.occlusion and sample.seen.any():
            scene.hide(search, self.other_crop(rng, search.side, self._draw(0.4)), rng)
            hidden = 1.0
        elif self._draw(self.odds.occlusion):
            hidden = scene.occlude(search, self.other_crop(rng, search.side, self._draw(0.6)), rng)
        if self._draw(0.3 * self.odds.occlusion):
            for crop in sample.online:
                scene.occlude(crop, self.other_crop(rng, crop.side, True), rng)
        sample.seen &= hidden < HIDDEN_ABOVE
        sample.clear &= hidden < CLEAR_BELOW

    def _look_alike(self, search: Crop) -> Crop:
        if self._draw(0.7):
            return self.other_crop(self.rng, search.side // 2, True)
        twin = search.copy()
        twin.flip()
        scene.deform(twin, self.rng, 2.5)
        twin.images = [camera.relight(image, self.rng, 0.6) for image in twin.images]
        return twin

    def _light(self, sample: SampleCrops, stream: int) -> None:
        rng = self.rng
        modality = sample.modalities[stream]
        spread = self.odds.brightness
        thermal = modality == 1
        images = [camera.brighten(crop.images[stream], rng.uniform(1 - spread, 1 + spread)) for crop in sample.crops]
        other_camera = self._draw(self.odds.camera)
        if other_camera:
            images = [camera.relight(image, rng, 0.1) for image in camera.change_camera(images, rng, thermal)]
        if other_camera and stream and self._draw(0.4):
            misalignment = rng.normal(0, 1.2, 2)
            images = [camera.shift(image, misalignment + rng.normal(0, 0.6, 2)) for image in images]
        if self._draw(self.odds.harsh_light):
            images = [camera.relight(image, rng, 1) for image in images]
            sample.seen[modality] &= cv2.meanStdDev(images[-1][sample.search.inside_box])[1].max() > _FLAT_BELOW
        if other_camera and self._draw(0.35):
            images = [camera.add_noise(image, rng, thermal) for image in images]
        for crop, image in zip(sample.crops, images, strict=True):
            crop.images[stream] = image

    def _lose(self, sample: SampleCrops, modality: int) -> None:
        """Wash one of two modalities out in some crops, down to faint or loud noise."""
        washed = [[sample.search], sample.crops, [sample.first]][self.rng.choice(3, p=[0.45, 0.45, 0.1])]
        noise = 80 if self._draw(0.3) else 4
        for crop in washed:
            faint = camera.wash_out(crop.images[modality], self.rng)
            crop.images[modality] = camera.add_noise(faint, self.rng, modality == 1, noise)
        sample.seen[modality] &= washed[-1] is not sample.search

    def _draw(self, probability: float) -> bool:
        return self.rng.random() < probability

    def _draw_unless_off(self, probability: float) -> bool:
        """Like `_draw`, but a change that is off takes no random number, and so leaves the others as they are."""
        return probability > 0 and self._draw(probability)


def lower_resolution(sample: SampleCrops, rng: np.random.Generator) -> None:
    """Blurs a sample's crops as those of a target of 5 to 20 pixels look, once they are scaled up."""
    factor = rng.uniform(1.5, 6)
    for crop in sample.crops:
        side = crop.side
        few = round(side / (factor * np.exp(rng.normal(0, 0.15))))
        coarse = [cv2.resize(image, (few, few), interpolation=cv2.INTER_AREA) for image in crop.images]
        crop.images = [cv2.resize(image, (side, side)) for image in coarse]
