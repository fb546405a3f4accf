"""What happens between frames, made up for data that has little of it: motion, neighbours and occlusion."""

import cv2
import numpy as np

from pura_train.data.crop import Crop


def deform(crop: Crop, rng: np.random.Generator, strength: float) -> None:
    """Stretch, lean and bend the crop about its target."""
    stretch = np.exp(rng.normal(0, 0.1 * strength) * np.array([1, -0.3]))
    # A lean that is large for the box's shape would push the target out of its box.
    width, height = crop.box[2:]
    lean = rng.normal(0, 0.1 * strength, 2) * np.minimum([width / height, height / width], 1)
    x, y = _offsets(crop)
    bend = [_smooth_noise(rng, crop.side, crop.side // 10) * (0.05 * strength * extent) for extent in crop.box[2:]]
    source_x = (x / stretch[0] + lean[0] * y + bend[0] + crop.center[0] - 0.5).astype(np.float32)
    source_y = (y / stretch[1] + lean[1] * x + bend[1] + crop.center[1] - 0.5).astype(np.float32)
    crop.images = [
        cv2.remap(image, source_x, source_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT) for image in crop.images
    ]
    size = crop.box[2:] * stretch
    crop.box = np.concatenate([crop.center - size / 2, size])


def rotate(crop: Crop, angle: float, stretch: float) -> None:
    """Widen the crop by `stretch` at the same area, then turn it about its target by `angle` in radians."""
    cos = np.cos(angle)
    sin = np.sin(angle)
    linear = np.array([[cos, -sin], [sin, cos]]) * [stretch, 1 / stretch]
    # The box of a turned ellipse: that of the turned box is too loose for nearly every target.
    size = np.linalg.norm(linear * crop.box[2:], axis=1)
    zoom = np.sqrt(crop.box[2:].prod() / size.prod())
    center = crop.center
    matrix = np.column_stack([zoom * linear, center - 0.5 - zoom * linear @ (center - 0.5)])
    crop.images = [
        cv2.warpAffine(image, matrix, image.shape[:2], borderMode=cv2.BORDER_REFLECT) for image in crop.images
    ]
    crop.box = np.concatenate([center - zoom * size / 2, zoom * size])


def drift(crop: Crop, rng: np.random.Generator) -> None:
    """Cuts a template anew around a wrong box, as a tracker that has slipped does. The crop gets that box."""
    size = crop.box[2:] * np.exp(rng.normal(0, 0.2) + rng.normal(0, 0.2, 2))
    center = crop.center + rng.normal(0, 0.2, 2) * crop.box[2:]
    zoom = np.sqrt(crop.box[2:].prod() / size.prod())
    middle = np.full(2, crop.side / 2)
    matrix = np.column_stack([zoom * np.eye(2), middle - 0.5 - zoom * (center - 0.5)])
    crop.images = [
        cv2.warpAffine(image, matrix, image.shape[:2], borderMode=cv2.BORDER_REFLECT) for image in crop.images
    ]
    crop.box = np.concatenate([middle - zoom * size / 2, zoom * size])


def replace_background(crop: Crop, background: Crop, rng: np.random.Generator) -> None:
    """Puts the crop's target in front of other scenery, in place."""
    _blend(crop, background.images, 1 - silhouette(crop, rng))


def add_distractor(crop: Crop, other: Crop, rng: np.random.Generator) -> None:
    """Put another crop's target beside this one's, at a like size and behind it."""
    scale = np.sqrt(crop.box[2:].prod() / other.box[2:].prod()) * np.exp(rng.normal(0, 0.15))
    angle = rng.normal(0, 0.7) + np.pi * rng.integers(2)
    direction = np.array([np.cos(angle), np.sin(angle)])
    reach = (crop.box[2:] + scale * other.box[2:]) / 2 * rng.uniform(0.7, 2.2)
    images, mask = _moved(other, crop.center + reach * direction / np.abs(direction).max(), scale, crop.side, rng)
    _blend(crop, images, mask * (1 - silhouette(crop, rng)))


def occlude(crop: Crop, other: Crop, rng: np.random.Generator) -> float:
    """Put an object, a wall, a pole or foliage in front of the target. Returns the fraction that is hidden."""
    x, y = _offsets(crop)
    width, height = crop.box[2:]
    images = other.images
    kind = ("object", "wall", "pole", "foliage")[rng.integers(4)]
    if kind == "object":
        scale = np.sqrt(width * height / other.box[2:].prod()) * np.exp(rng.normal(0, 0.2))
        images, mask = _moved(other, crop.center + rng.uniform(-0.7, 0.7, 2) * crop.box[2:], scale, crop.side, rng)
    elif kind == "wall":
        angle = np.pi / 2 * rng.integers(4) + rng.normal(0, 0.2)
        along = np.cos(angle) * x / width + np.sin(angle) * y / height
        mask = _soft((along > rng.uniform(-0.15, 0.35)) & (along < rng.uniform(0.6, 2)))
    elif kind == "pole":
        from_pole = x + rng.normal(0, 0.15) * y - rng.uniform(-0.5, 0.5) * width
        mask = _soft(np.abs(from_pole) < rng.uniform(0.1, 0.3) * width)
    else:
        leaves = _smooth_noise(rng, crop.side, crop.side // int(rng.integers(3, 10))) > rng.uniform(-0.4, 0.6)
        mask = _soft(leaves & (_smooth_noise(rng, crop.side, 4) > -0.7))
    _blend(crop, images, mask)
    return float(mask[crop.inside_box].mean())


def hide(crop: Crop, scenery: Crop, rng: np.random.Generator) -> None:
    """Cover the target wholly, and leave its neighbours."""
    x, y = _offsets(crop)
    reach = crop.box[2:] * rng.uniform(0.6, 1.3, 2) + 2
    _blend(crop, scenery.images, _soft((np.abs(x) < reach[0]) & (np.abs(y) < reach[1]), rng.uniform(0.7, 2.5)))


def silhouette(crop: Crop, rng: np.random.Generator) -> np.ndarray:
    """A soft mask of the target: its warm part where that stands out, else a rounded box."""
    if len(crop.images) == 2 and rng.random() < 0.8:
        warm = _warm_part(crop.images[1][..., 0], crop.inside_box)
        if warm[crop.inside_box].mean() > 0.45:
            return _soft(warm)
    x, y = _offsets(crop)
    power = rng.uniform(2.5, 6)
    radius = crop.box[2:] / 2 * rng.uniform(1, 1.2) + 0.5
    return _soft(np.abs(x / radius[0]) ** power + np.abs(y / radius[1]) ** power < 1, rng.uniform(0.7, 1.5))


def _warm_part(thermal: np.ndarray, inside: tuple[slice, slice]) -> np.ndarray:
    around = np.median(thermal[::4, ::4])
    warm = np.percentile(thermal[inside], 85)
    mask = np.zeros(thermal.shape, np.uint8)
    mask[inside] = (warm - around > 12) & (thermal[inside] > around + 0.35 * (warm - around))
    return cv2.dilate(cv2.morphologyEx(mask, cv2.MORPH_CLOSE, np.ones((5, 3), np.uint8)), np.ones((3, 3), np.uint8))


def _moved(
    crop: Crop, center: np.ndarray, scale: float, side: int, rng: np.random.Generator
) -> tuple[list[np.ndarray], np.ndarray]:
    matrix = np.column_stack([scale * np.eye(2), center - scale * crop.center])
    images = [cv2.warpAffine(image, matrix, (side, side), borderMode=cv2.BORDER_REPLICATE) for image in crop.images]
    return images, cv2.warpAffine(silhouette(crop, rng), matrix, (side, side))


def _blend(crop: Crop, images: list[np.ndarray], mask: np.ndarray) -> None:
    crop.images = [cv2.blendLinear(new, old, mask, 1 - mask) for new, old in zip(images, crop.images, strict=True)]


def _offsets(crop: Crop) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's distance from the target's centre, as a row of x and a column of y."""
    steps = np.arange(crop.side) + 0.5
    return (steps - crop.center[0])[None], (steps - crop.center[1])[:, None]


def _smooth_noise(rng: np.random.Generator, side: int, knots: int) -> np.ndarray:
    return cv2.resize(rng.standard_normal((knots, knots), np.float32), (side, side), interpolation=cv2.INTER_CUBIC)


def _soft(mask: np.ndarray, sigma: float = 0.7) -> np.ndarray:
    return cv2.GaussianBlur(mask.astype(np.float32), (0, 0), sigma)
