"""The order and the odds of the changes that a sample goes through."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from pura.config import Augmentation
from pura_train.data import camera, scene
from pura_train.data.crop import Crop

_CLEAR_BELOW, _HIDDEN_ABOVE = 0.35, 0.8
_FLAT_BELOW = 1.5  # grey levels of standard deviation


@dataclass
class Shot:
    first: Crop
    online: list[Crop]  # one for both modalities, or one each
    search: Crop
    seen: np.ndarray
    clear: bool = True

    @property
    def crops(self) -> list[Crop]:
        return [self.first, *self.online, self.search]


@dataclass
class Augmenter:
    odds: Augmentation
    rng: np.random.Generator
    other_crop: Callable[[np.random.Generator, int, bool], Crop]

    def apply(self, shot: Shot, is_still: bool, want_absent: bool) -> None:
        missing = [modality for modality in range(2) if not shot.first.images[modality].any()]
        if is_still:
            self._let_time_pass(shot)
        if self._draw(self.odds.stale_template):
            shot.online = [shot.first.copy()]
        self._crowd(shot, want_absent)
        if self._draw(self.odds.flip):
            for crop in shot.crops:
                crop.flip()
        for modality in range(2):
            self._light(shot, modality)
        if not missing and self._draw(self.odds.modality_loss):
            missing = self._lose(shot, int(self.rng.integers(2)))
        for modality in missing:
            shot.seen[modality] = False
            for crop in shot.crops:
                crop.images[modality] = np.zeros_like(crop.images[modality])

    def _let_time_pass(self, shot: Shot) -> None:
        """Make frames out of one image. The online template stays nearer the search frame than the first does."""
        rng, online = self.rng, shot.online[0]
        if self._draw(self.odds.deform):
            scene.deform(shot.first, rng, rng.uniform(0.3, 1.6))
            scene.deform(online, rng, rng.uniform(0.2, 1.1))
            scene.deform(shot.search, rng, rng.uniform(0, 0.7))
            if self._draw(0.15):
                shot.first.flip()
        # Mostly the templates get the new background: seams in the search crop would give the target away.
        for crop, weight in ((shot.first, 1), (online, 0.6), (shot.search, 0.25)):
            if self._draw(weight * self.odds.background):
                scene.replace_background(crop, self.other_crop(rng, crop.side, False), rng)

    def _crowd(self, shot: Shot, want_absent: bool) -> None:
        rng, search = self.rng, shot.search
        if self._draw(self.odds.distractor):
            for _ in range(rng.integers(1, 3)):
                neighbour = self._look_alike(search)
                scene.add_distractor(search, neighbour, rng)
            # A tracker that has strayed takes the neighbour as its online template, and must find its way back.
            if neighbour.side == shot.first.side and self._draw(0.15):
                shot.online = [neighbour]
        hidden = 0.0
        if want_absent and self.odds.occlusion:
            scene.hide(search, self.other_crop(rng, search.side, self._draw(0.4)), rng)
            hidden = 1.0
        elif self._draw(self.odds.occlusion):
            hidden = scene.occlude(search, self.other_crop(rng, search.side, self._draw(0.6)), rng)
        if self._draw(0.3 * self.odds.occlusion):
            for crop in shot.online:
                scene.occlude(crop, self.other_crop(rng, crop.side, True), rng)
        shot.seen &= hidden < _HIDDEN_ABOVE
        shot.clear = hidden < _CLEAR_BELOW

    def _look_alike(self, search: Crop) -> Crop:
        if self._draw(0.7):
            return self.other_crop(self.rng, search.side // 2, True)
        twin = search.copy()
        twin.flip()
        scene.deform(twin, self.rng, 2.5)
        twin.images = [camera.relight(image, self.rng, 0.6) for image in twin.images]
        return twin

    def _light(self, shot: Shot, modality: int) -> None:
        rng, thermal, spread = self.rng, modality == 1, self.odds.brightness
        images = [camera.brighten(crop.images[modality], rng.uniform(1 - spread, 1 + spread)) for crop in shot.crops]
        other_camera = self._draw(self.odds.camera)
        if other_camera:
            images = [camera.relight(image, rng, 0.15) for image in camera.change_camera(images, rng, thermal)]
        if other_camera and thermal and self._draw(0.4):
            misalignment = rng.normal(0, 1.2, 2)
            images = [camera.shift(image, misalignment + rng.normal(0, 0.6, 2)) for image in images]
        if self._draw(self.odds.harsh_light):
            images = [camera.relight(image, rng, 1) for image in images]
            shot.seen[modality] &= cv2.meanStdDev(images[-1][shot.search.inside_box])[1].max() > _FLAT_BELOW
        if other_camera and self._draw(0.5):
            images = [camera.add_noise(image, rng, thermal) for image in images]
        for crop, image in zip(shot.crops, images, strict=True):
            crop.images[modality] = image

    def _lose(self, shot: Shot, modality: int) -> list[int]:
        """Wash a modality out in some crops, or return it as missing from all."""
        if self._draw(0.35):
            return [modality]
        washed = [[shot.search], shot.crops, [shot.first]][self.rng.choice(3, p=[0.5, 0.35, 0.15])]
        for crop in washed:
            faint = camera.wash_out(crop.images[modality], self.rng)
            crop.images[modality] = camera.add_noise(faint, self.rng, modality == 1)
        shot.seen[modality] &= washed[-1] is not shot.search
        return []

    def _draw(self, probability: float) -> bool:
        return self.rng.random() < probability
