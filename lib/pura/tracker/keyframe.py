"""What the surroundings looked like while the target was surely seen."""

from collections.abc import Sequence

import cv2
import numpy as np

from pura.tracker.camera_motion import CameraStep
from pura.tracker.crops import center_of, extent_of, overlap_of, painted_over

_MOST_PIXELS = np.array([640, 512])  # whatever the size of the frames


class Keyframe:
    """A copy of the frame around the target, at the scale that a search needs, with the target painted over.

    Whatever resembles the target in this picture is another object.
    """

    def __init__(
        self, image: np.ndarray, box: np.ndarray, target_pixels: float, others: Sequence[np.ndarray] = ()
    ) -> None:
        """`target_pixels` is the target's size in a search crop, and `others` are the other targets' boxes."""
        frame = np.array(image.shape[1::-1])
        self.scale = min(target_pixels / extent_of(box), 1)
        size = np.minimum(_MOST_PIXELS / self.scale, frame).astype(int)
        self.corner = (center_of(box) - size / 2).clip(0, frame - size).astype(int)
        left, top = self.corner
        window = image[top : top + size[1], left : left + size[0]]
        kept_size = np.maximum(self.scale * size, 1).round().astype(int).tolist()
        self.first_corner, self.first_scale = self.corner, self.scale
        self.target = self._in_picture(box)
        self.other_targets = [self._in_picture(other) for other in others]
        self.picture = painted_over(cv2.resize(window, kept_size), self.target)
        self.age = 0

    def move_with(self, camera: CameraStep) -> None:
        """Goes on to the next frame."""
        self.corner = camera.zoom * self.corner + camera.shift
        self.scale /= camera.zoom
        self.age += 1

    def places_of(self, box: np.ndarray) -> list[np.ndarray]:
        """Where the object in a box of the present frame was in the picture, in its pixels.

        It may have stood still, or kept pace with the camera, as a companion of the target does.
        """
        standing = self._in_picture(box)
        moving = self.first_scale * (box - [*self.first_corner, 0, 0])
        places = [standing] if overlap_of(standing, moving) > 0.5 else [standing, moving]
        return [place for place in places if not overlap_of(place, self.target)]

    def shows_look_alike(self, found: np.ndarray, place: np.ndarray) -> bool:
        """Whether a box that was found in the picture lies at `place`, and on none of the targets."""
        distance = float(np.linalg.norm(center_of(found) - center_of(place)))
        is_on_target = any(overlap_of(found, target) for target in (self.target, *self.other_targets))
        return distance < extent_of(place) and not is_on_target

    def _in_picture(self, box: np.ndarray) -> np.ndarray:
        return self.scale * (box - [*self.corner, 0, 0])
